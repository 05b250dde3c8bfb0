import { deleteKeys } from "./batch.js";
import { UnavailableError } from "./errors.js";
import { Leases } from "./leases.js";
import { Lookup } from "./lookup.js";
import { newEntry, pairs } from "./write.js";

const DEFAULT_LEASE = 10_000;

/** @typedef {import("./flights.js").Outcome} Outcome */

/**
 * @template T
 * @typedef {(keys: string[]) => import("./write.js").Values<T | undefined> | Promise<import("./write.js").Values<T | undefined>>} LoadMissing
 */

/**
 * One call of `getOrLoad` or `getOrLoadMany`, or one refresh.
 * @template T
 */
export class LoadCall {
  /** @type {Map<string, T>} The result so far. */
  values = new Map();
  /** @type {string[]} The keys that are still to be read. */
  #pending = [];
  #shared;
  #load;
  #options;
  #lease;

  /**
   * @param {import("./shared.js").Shared} shared
   * @param {LoadMissing<T>} load
   * @param {import("./options.js").LoadOptions<T>} options
   */
  constructor(shared, load, options) {
    this.#shared = shared;
    this.#load = load;
    this.#options = options;
    this.#lease = options.lease ?? DEFAULT_LEASE;
  }

  /** @param {string} key */
  async one(key) {
    let outcome;
    do outcome = await this.#share(key);
    while (outcome.omitted);
  }

  /** @param {readonly string[]} keys */
  async many(keys) {
    this.#pending = [...new Set(keys)];
    await this.#loadPending(true);
    while (this.#pending.length > 0) {
      // No lease is held during this wait, so callers can't wait for each other in a circle.
      const least = this.#pending.reduce((a, b) => (a < b ? a : b));
      this.#pending = this.#pending.filter((key) => key !== least);
      const { cached } = await this.#share(least);
      // After a load that stored nothing, waiting for the next key could be a queue.
      await this.#loadPending(cached);
    }
  }

  /**
   * Gets one key by joining its flight, or by leading one.
   * @param {string} key
   * @returns {Promise<Outcome>}
   */
  async #share(key) {
    const { flights } = this.#shared;
    if (flights.isLoading(key)) return await this.#lead(key, false);
    const arrived = flights.now();
    let ask = true;
    while (flights.has(key)) {
      const outcome = await flights.join(key, 2 * this.#lease);
      if (!outcome) {
        ask = false;
      } else if (outcome.asOf > arrived) {
        if (outcome.body) this.values.set(key, this.#decode(outcome.body));
        return outcome;
      }
    }
    return await flights.lead(key, () => this.#lead(key, ask));
  }

  /**
   * Gets one key, from the cache if `ask` is set and else by a load.
   * @param {string} key
   * @param {boolean} ask
   * @returns {Promise<Outcome>}
   */
  async #lead(key, ask) {
    const held = new Leases(this.#shared, this.#lease);
    try {
      if (ask) {
        const asOf = this.#shared.flights.now();
        const body = (await this.#read([key], held, (lookup) => lookup.one(key))).bodies.get(key);
        if (body) return { body, cached: true, asOf };
      }
      // Whoever failed to load this key may have had the other pending ones too. One load serves them all.
      const others = this.#pending.splice(0);
      await this.#read(others, held, (lookup, keys) => lookup.many(keys));
      const outcomes = await this.#loadAndStore([key, ...others.filter((other) => !this.values.has(other))], held);
      return /** @type {Outcome} */ (outcomes.get(key));
    } finally {
      await held.release();
    }
  }

  /**
   * Reads the pending keys, and loads the misses.
   * @param {boolean} mayWait Those that others hold stay pending.
   */
  async #loadPending(mayWait) {
    const held = new Leases(this.#shared, this.#lease);
    try {
      const keys = this.#pending.splice(0);
      const { pending } = await this.#read(keys, held, (lookup, keys) => lookup.many(keys));
      if (mayWait) this.#pending = [...pending];
      const missing = keys.filter((key) => !this.values.has(key) && !(mayWait && pending.has(key)));
      if (missing.length > 0) await this.#loadAndStore(missing, held);
    } finally {
      await held.release();
    }
  }

  /**
   * Adds the cached values to the result, and starts to refresh the stale ones. An entry that does not decode is deleted
   * and read again, for its lease. During an outage every key is a miss.
   * @param {string[]} keys
   * @param {Leases} held
   * @param {(lookup: Lookup, keys: string[]) => Promise<void>} lookUp
   */
  async #read(keys, held, lookUp) {
    const lookup = new Lookup(this.#shared.transport, held);
    if (keys.length === 0) return lookup;
    try {
      await lookUp(lookup, keys);
      const unusable = this.#accept(lookup, held);
      if (unusable.length > 0) {
        await deleteKeys(this.#shared.transport, unusable);
        await lookUp(lookup, unusable);
        this.#accept(lookup, held);
      }
      this.#shared.outageReported = false;
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      this.#shared.report(error);
    }
    return lookup;
  }

  /**
   * Decodes what is new in a lookup. It takes out the entries that don't decode, and returns their keys.
   * @param {Lookup} lookup
   * @param {Leases} held
   */
  #accept({ bodies }, held) {
    const stale = [];
    const unusable = [];
    for (const [key, body] of bodies) {
      if (this.values.has(key)) continue;
      try {
        this.values.set(key, this.#decode(body));
        if (held.has(key)) stale.push(key);
      } catch {
        unusable.push(key);
        bodies.delete(key);
      }
    }
    if (stale.length > 0) new LoadCall(this.#shared, this.#load, this.#options).#startRefresh(stale, held.split(stale));
    return unusable;
  }

  /**
   * @param {string[]} keys
   * @param {Leases} held
   */
  #startRefresh(keys, held) {
    const refresh = this.#loadAndStore(keys, held)
      .catch((error) => this.#shared.onError(error))
      .finally(() => held.release())
      .finally(() => this.#shared.refreshes.delete(refresh));
    this.#shared.refreshes.add(refresh);
  }

  /**
   * Adds the loaded values to the result, and stores those that it has a lease for.
   * @param {string[]} keys
   * @param {Leases} held
   */
  async #loadAndStore(keys, held) {
    const { flights, codec } = this.#shared;
    const loadStart = flights.now();
    held.keep();
    const loaded = new Map(pairs(await flights.whileLoading(keys, () => this.#load([...keys])).finally(() => held.stopKeeping())));

    /** @type {Map<string, Outcome>} */
    const outcomes = new Map();
    const entries = [];
    for (const key of keys) {
      const value = loaded.get(key);
      if (value === undefined) {
        outcomes.set(key, { omitted: !loaded.has(key), cached: false, asOf: loadStart });
        continue;
      }
      const entry = newEntry(codec, key, value, this.#options);
      const body = Buffer.from(entry.body);
      this.values.set(key, this.#decode(body)); // so that a miss returns just what a hit will
      outcomes.set(key, { body, cached: false, asOf: loadStart });
      const expired = typeof this.#options.ttl === "function" && entry.ttl !== undefined && entry.ttl <= 0;
      if (!expired) entries.push(entry);
    }

    const writeStart = flights.now();
    for (const key of await held.store(entries)) outcomes.set(key, { ...outcomes.get(key), cached: true, asOf: writeStart });
    return outcomes;
  }

  /**
   * A codec may return the bytes themselves, which a caller may then change, so it gets a copy.
   * @param {Buffer} body
   */
  #decode(body) {
    return /** @type {T} */ (this.#shared.codec.decode(Buffer.from(body)));
  }
}
