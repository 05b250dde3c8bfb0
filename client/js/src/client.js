import { ACCEPT_VALUES, batchBody, batches, deletedCount, deleteKeys, records } from "./batch.js";
import { statusError } from "./errors.js";
import { LoadCall } from "./load-call.js";
import { checkedPrefix, keyTarget, storedTag } from "./names.js";
import { checkOptions, durationText, ENTRY_OPTIONS, param, SLOW_CALL_WAIT } from "./options.js";
import { Shared } from "./shared.js";
import { newEntry, pairs, put, putAll } from "./write.js";

const NO_CACHE = "Cache-Control: no-cache\r\n";

/**
 * @typedef {object} ClientOptions
 * @property {string} [url] `http://host:port`, `https://host:port` or `unix:/path`. By default `http://127.0.0.1:7070`.
 * @property {string} [token] A token that the server takes.
 * @property {import("node:tls").SecureContextOptions} [tls] For an https URL, such as `{ ca }`.
 * @property {number} [timeout] Milliseconds that the cache may take to answer a write or a health check. By default 1000.
 * @property {import("./codecs.js").Codec} [codec] By default `json`.
 * @property {(error: unknown) => void} [onError] Gets the errors that `getOrLoad` works around. By default they are logged.
 */

/**
 * @typedef {object} ReadOptions
 * @property {boolean} [consistent] In a fleet, ask Valkey, and so see every write that any instance has acknowledged.
 * @property {boolean} [load] If false, a miss does not call the server's loader.
 */

/** A client of one cache. Any string is a key. It does not connect until it is used. */
export class Client {
  #shared;

  /** @param {ClientOptions} [options] */
  constructor(options = {}) {
    checkOptions(options, ["url", "token", "tls", "timeout", "codec", "onError"]);
    this.#shared = new Shared(options);
  }

  /** Waits for background refreshes, and closes the connections. */
  async close() {
    await Promise.all(this.#shared.refreshes);
    this.#shared.transport.closeIdle();
  }

  /**
   * Returns a key's value, or `undefined`. `touch` gives the entry a new lifetime.
   * @template [T=unknown]
   * @param {string} key
   * @param {ReadOptions & {touch?: number}} [options]
   * @returns {Promise<T | undefined>}
   */
  async get(key, options = {}) {
    checkOptions(options, ["touch", "consistent", "load"]);
    const { touch, consistent, load = true } = options;
    const reply = await this.#shared.transport.send({
      method: "GET",
      target: keyTarget("/keys/", key, param("touch", durationText(touch)) + (load ? "" : "&load=never")),
      headers: consistent ? NO_CACHE : "",
      wait: load ? SLOW_CALL_WAIT : 0,
    });
    return reply.status === 404 ? undefined : /** @type {T} */ (this.#shared.codec.decode(reply.body));
  }

  /**
   * Returns the values of those keys that have one, in one request for each 1,000 keys.
   * @template [T=unknown]
   * @param {readonly string[]} keys
   * @param {ReadOptions} [options]
   * @returns {Promise<Map<string, T>>}
   */
  async getMany(keys, options = {}) {
    checkKeys(keys);
    checkOptions(options, ["consistent", "load"]);
    const { consistent, load = true } = options;
    /** @type {Map<string, T>} */
    const values = new Map();
    for (const batch of batches(keys)) {
      const reply = await this.#shared.transport.send({
        method: "POST",
        target: load ? "/batch/get" : "/batch/get?load=never",
        headers: consistent ? ACCEPT_VALUES + NO_CACHE : ACCEPT_VALUES,
        body: batchBody(batch),
        wait: SLOW_CALL_WAIT,
      });
      records(reply.body, batch.length).forEach((record, i) => {
        if (typeof record !== "number") values.set(batch[i], /** @type {T} */ (this.#shared.codec.decode(record)));
        else if (record !== 404) throw statusError(record, "the load of a key failed");
      });
    }
    return values;
  }

  /**
   * @template T
   * @param {string} key
   * @param {T} value
   * @param {import("./options.js").EntryOptions<T>} [options]
   */
  async set(key, value, options = {}) {
    checkOptions(options, ENTRY_OPTIONS);
    await put(this.#shared.transport, newEntry(this.#shared.codec, key, value, options));
  }

  /**
   * Stores values, in one request for each 1,000. After an error some of them may have been stored.
   * @template T
   * @param {import("./write.js").Values<T>} values
   * @param {import("./options.js").EntryOptions<T>} [options]
   */
  async setMany(values, options = {}) {
    checkOptions(options, ENTRY_OPTIONS);
    const entries = pairs(values).map(([key, value]) => newEntry(this.#shared.codec, key, value, options));
    const [refusal] = (await putAll(this.#shared.transport, entries)).values();
    if (refusal) throw refusal;
  }

  /**
   * Removes a key or several, and returns how many were present.
   * @param {string | readonly string[]} keys
   * @param {...never} extra
   */
  async delete(keys, ...extra) {
    if (extra.length > 0) throw new TypeError("nexcached: delete takes one argument, a key or an array of keys");
    const all = typeof keys === "string" ? [keys] : keys;
    checkKeys(all);
    return await deleteKeys(this.#shared.transport, all);
  }

  /**
   * Removes every entry that has the tag, or whose key starts with the prefix, and returns how many there were.
   * Given both, it removes only the entries that match both.
   * @param {{tag: string, prefix?: string} | {prefix: string, tag?: string}} selector
   * @param {...never} extra
   */
  async purge(selector, ...extra) {
    if (extra.length > 0) throw new TypeError("nexcached: purge takes one argument, with the tag and the prefix in it");
    checkOptions(selector, ["tag", "prefix"]);
    const { tag, prefix } = selector;
    let query = "";
    if (tag !== undefined) query += param("tag", storedTag(tag));
    if (prefix !== undefined) query += param("prefix", checkedPrefix(prefix));
    if (!query) throw new TypeError("nexcached: purge needs a tag, a prefix or both");
    const target = `/keys?${query.slice(1)}`;
    return deletedCount(await this.#shared.transport.send({ method: "DELETE", target, wait: SLOW_CALL_WAIT }));
  }

  /**
   * Adds to a counter, and returns the sum. An absent key starts from zero, and only then does `ttl` apply.
   * @param {string} key
   * @param {{by?: number, ttl?: number}} [options]
   */
  async incr(key, options = {}) {
    checkOptions(options, ["by", "ttl"]);
    const target = keyTarget("/incr/", key, param("by", String(options.by ?? 1)) + param("ttl", durationText(options.ttl)));
    const digits = (await this.#shared.transport.send({ method: "POST", target, body: "", once: true })).body.toString();
    const count = Number(digits);
    if (!Number.isSafeInteger(count)) throw new RangeError(`nexcached: the count is now ${digits}, too large for a number`);
    return count;
  }

  /**
   * Returns a key's value. If there is none, or none that decodes, one caller among all processes runs `load` and stores
   * its result, while the others wait for that. A write, delete or purge during `load` wins: the result is then returned
   * but not stored. If `load` throws or returns `undefined`, so do the callers in this process.
   *
   * If the cache is unavailable, this runs `load` and stores nothing. Within `staleWhileRevalidate` it returns the old
   * value, and `load` runs in the background.
   * @template T
   * @param {string} key
   * @param {() => T | Promise<T>} load
   * @param {import("./options.js").LoadOptions<Exclude<T, undefined>>} [options]
   * @returns {Promise<T>}
   */
  async getOrLoad(key, load, options = {}) {
    checkOptions(options, ENTRY_OPTIONS);
    const loadOne = async () => new Map([[key, /** @type {Exclude<T, undefined>} */ (await load())]]);
    const call = new LoadCall(this.#shared, loadOne, options);
    await call.one(key);
    return /** @type {T} */ (call.values.get(key));
  }

  /**
   * `getOrLoad` for many keys, with one read, one call of `loadMissing` and one write. Only then does it wait for the
   * keys that other callers are loading; if they fail, `loadMissing` is called again. A key that `loadMissing` leaves out
   * is not stored, and is not in the result.
   * @template T
   * @param {readonly string[]} keys
   * @param {import("./load-call.js").LoadMissing<T>} loadMissing
   * @param {import("./options.js").LoadOptions<T>} [options]
   * @returns {Promise<Map<string, T>>} In the order of the keys.
   */
  async getOrLoadMany(keys, loadMissing, options = {}) {
    checkKeys(keys);
    checkOptions(options, ENTRY_OPTIONS);
    const call = new LoadCall(this.#shared, loadMissing, options);
    await call.many(keys);
    const found = keys.filter((key) => call.values.has(key));
    return new Map(found.map((key) => [key, /** @type {T} */ (call.values.get(key))]));
  }
}

/** @param {unknown} keys */
function checkKeys(keys) {
  if (!Array.isArray(keys)) throw new TypeError("nexcached: the keys must be an array of strings");
}
