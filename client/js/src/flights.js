import { AsyncLocalStorage } from "node:async_hooks";
import { clearTimeout, setTimeout } from "node:timers";

/**
 * How a flight ended.
 * @typedef {object} Outcome
 * @property {Buffer} [body] The value, if there is one.
 * @property {boolean} [omitted] The flight was that of a `getOrLoadMany`, whose load left the key out.
 * @property {boolean} cached The cache has it.
 * @property {number} asOf A time at which no purge had outdated the value. Say that a load reads a row, the row is
 *   changed and purged, and then a caller joins. That caller must not get the old row. It arrived after `asOf`, and so
 *   asks again.
 */

/** @typedef {{keys: string[], outer: Loading | undefined}} Loading A load, and the one that it runs inside. */

/** A flight is one caller's read of a key, and its load if that misses. The process's other callers wait for it. */
export class Flights {
  #clock = 0;
  /** @type {Map<string, Promise<Outcome>>} */
  #byKey = new Map();
  /** @type {AsyncLocalStorage<Loading>} */
  #loading = new AsyncLocalStorage();
  #loads = 0;

  /** Returns a time that is later than any that it has returned before. */
  now() {
    return ++this.#clock;
  }

  /** @param {string} key */
  has(key) {
    return this.#byKey.has(key);
  }

  /**
   * @param {string} key
   * @param {() => Promise<Outcome>} run It starts after the current task, whose other calls can then share its read.
   */
  lead(key, run) {
    const flight = Promise.resolve()
      .then(run)
      .finally(() => this.#forget(key, flight));
    this.#byKey.set(key, flight);
    return flight;
  }

  /**
   * Waits for a key's flight. If that is overdue it returns nothing, and later callers won't join it.
   * @param {string} key
   * @param {number} patience
   * @returns {Promise<Outcome | undefined>}
   */
  join(key, patience) {
    const flight = this.#byKey.get(key);
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.#forget(key, flight);
        resolve(undefined);
      }, patience);
      void flight?.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  /**
   * @param {string} key
   * @param {Promise<Outcome> | undefined} flight
   */
  #forget(key, flight) {
    if (this.#byKey.get(key) === flight) this.#byKey.delete(key);
  }

  /**
   * Runs a load, and marks it so that a call from inside it does not wait for it.
   * @template T
   * @param {string[]} keys
   * @param {() => T | Promise<T>} load
   */
  async whileLoading(keys, load) {
    const loading = { keys, outer: this.#loading.getStore() };
    this.#loads++;
    try {
      return await this.#loading.run(loading, load);
    } finally {
      loading.keys = [];
      this.#loads--;
      if (this.#loads === 0) this.#loading.disable(); // before Node 24, it slows every promise of the process
    }
  }

  /** @param {string} key */
  isLoading(key) {
    for (let loading = this.#loading.getStore(); loading; loading = loading.outer) {
      if (loading.keys.includes(key)) return true;
    }
    return false;
  }
}
