import { performance } from "node:perf_hooks";
import { clearTimeout, setTimeout } from "node:timers";
import { CacheError, hasStatus, UnavailableError } from "./errors.js";
import { keyTarget, storedKey } from "./names.js";
import { durationText, param } from "./options.js";
import { putAll, SUPERSEDED } from "./write.js";

/** How long a lease lasts in all, however often it is extended. */
const MAX_LEASE = 300_000;
/** Leaves time for a second try. */
const EXTENSIONS_PER_LEASE = 3;

/** The leases that one load holds. Each is used or given up. */
export class Leases {
  #shared;
  /** @type {Map<string, string>} */
  #tokens = new Map();
  #granted = 0;
  #extended = 0;
  /** @type {NodeJS.Timeout | undefined} It is set while the leases are kept. */
  #keeper;

  /**
   * @param {import("./shared.js").Shared} shared
   * @param {number} length In milliseconds.
   */
  constructor(shared, length) {
    this.#shared = shared;
    this.length = length;
  }

  /**
   * @param {string} key
   * @param {string | undefined} token
   */
  take(key, token) {
    if (!token) return;
    if (this.#tokens.size === 0) this.#granted = this.#extended = performance.now();
    this.#tokens.set(key, token);
  }

  /** @param {string} key */
  has(key) {
    return this.#tokens.has(key);
  }

  /**
   * Moves the leases of some keys to a holder of their own.
   * @param {string[]} keys
   */
  split(keys) {
    const other = new Leases(this.#shared, this.length);
    for (const key of keys) {
      other.take(key, this.#tokens.get(key));
      this.#tokens.delete(key);
    }
    return other;
  }

  /** Extends the leases until `stopKeeping`. */
  keep() {
    this.#keeper = setTimeout(() => void this.#extend(), this.length / EXTENSIONS_PER_LEASE).unref();
  }

  stopKeeping() {
    clearTimeout(this.#keeper);
    this.#keeper = undefined;
  }

  async #extend() {
    const start = performance.now();
    try {
      for (const key of this.#keys()) {
        if (this.#keeper) await this.#extendOne(key);
      }
      if (this.#keeper) this.#extended = start; // a round that the load's end cut short proves nothing
    } catch {
      // The next round tries again, and the write reports an outage.
    }
    if (this.#keeper && this.#tokens.size > 0) this.keep();
  }

  /** @param {string} key */
  async #extendOne(key) {
    try {
      await this.#send("GET", key, param("lease", durationText(this.length)));
    } catch (error) {
      if (!hasStatus(error, 412)) throw error;
      if (this.#keeper) this.#lose(key);
    }
  }

  /**
   * Forgets a lease that turns out to have ended. Losing it to a write is no cause for a warning.
   * @param {string} key
   */
  #lose(key) {
    this.#tokens.delete(key);
    const now = performance.now();
    if (now - this.#extended > this.length || now - this.#granted > MAX_LEASE) {
      this.#granted = this.#extended = now; // once is enough for all the keys
      this.#shared.report(new CacheError("a value was not stored, as its load outlasted the lease"));
    }
  }

  /**
   * Writes those entries that have a lease, and returns the keys that were stored. It throws only for a mistake of the
   * caller's, such as a bad lifetime.
   * @param {import("./write.js").Entry[]} entries
   */
  async store(entries) {
    const leased = entries.filter(({ key }) => this.has(key)).map((entry) => ({ ...entry, lease: this.#tokens.get(entry.key) }));
    let leftOut;
    try {
      leftOut = await putAll(this.#shared.transport, leased);
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      this.#shared.report(error);
      return [];
    }
    const stored = [];
    for (const { key } of leased) {
      const reason = leftOut.get(storedKey(key));
      if (!reason) {
        stored.push(key);
        this.#tokens.delete(key);
      } else if (reason === SUPERSEDED) {
        this.#lose(key);
      } else {
        this.#shared.report(reason);
      }
    }
    return stored;
  }

  /** Gives up the leases that are left. */
  async release() {
    try {
      for (const key of this.#keys()) await this.#send("DELETE", key, "");
    } catch {
      // They run out anyway.
    }
  }

  /**
   * Returns the leased keys, the least last. A caller who wants several waits for the least, and so finds the others
   * free when that one is.
   */
  #keys() {
    return [...this.#tokens.keys()].sort().reverse();
  }

  /**
   * @param {"GET" | "DELETE"} method
   * @param {string} key
   * @param {string} params
   */
  #send(method, key, params) {
    const headers = `Lease: ${this.#tokens.get(key)}\r\n`;
    return this.#shared.transport.sendUnlessSilent({ method, target: keyTarget("/keys/", key, params), headers });
  }
}
