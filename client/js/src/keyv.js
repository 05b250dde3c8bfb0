import { EventEmitter } from "node:events";
import { Client } from "./client.js";
import { text } from "./codecs.js";
import { checkOptions } from "./options.js";

/** Keyv's users expect to read their own writes, as from Redis, and its keys mean nothing to a loader. */
const READ = { consistent: true, load: false };

/**
 * A storage adapter for Keyv 5 and 6: `new Keyv(new KeyvNexcached({ url }))`. It keeps its keys under `keyv/<namespace>/`.
 * Keyv 6 tells it its namespace only if all the methods are there, and declared `async`.
 */
export class KeyvNexcached extends EventEmitter {
  /** @type {string | undefined} Keyv sets it. */
  namespace;
  /** Keyv 5 requires the property. The options are left out of it, since they hold the token. */
  opts = {};
  #client;

  /** @param {Omit<import("./client.js").ClientOptions, "codec" | "onError">} [options] */
  constructor(options = {}) {
    super();
    checkOptions(options, ["url", "token", "tls", "timeout"]);
    this.#client = new Client({ ...options, codec: text });
  }

  get #prefix() {
    return `keyv/${encodeURIComponent(this.namespace ?? "")}/`;
  }

  /**
   * @template Value
   * @param {string} key
   * @returns {Promise<Value | undefined>}
   */
  async get(key) {
    return await this.#client.get(this.#prefix + key, READ);
  }

  /**
   * @template Value
   * @param {string[]} keys
   */
  async getMany(keys) {
    const prefixed = keys.map((key) => this.#prefix + key);
    /** @type {Map<string, Value>} */
    const values = await this.#client.getMany(prefixed, READ);
    return prefixed.map((key) => values.get(key));
  }

  /** @param {string} key */
  async has(key) {
    return (await this.get(key)) !== undefined;
  }

  /** @param {string[]} keys */
  async hasMany(keys) {
    return (await this.getMany(keys)).map((value) => value !== undefined);
  }

  /**
   * @param {string} key
   * @param {string} value
   * @param {number} [ttl] To Keyv, none or zero means that the entry does not expire.
   */
  async set(key, value, ttl) {
    await this.setMany([{ key, value, ttl }]);
    return true;
  }

  /**
   * Resolves to `true` for each entry, which Keyv 5 passes on to its caller, although its types ask for nothing.
   * @param {{key: string, value: string, ttl?: number}[]} entries
   * @returns {Promise<boolean[] & void>}
   */
  async setMany(entries) {
    const byKey = new Map(entries.map(({ key, value, ttl }) => [this.#prefix + key, { value, ttl: ttl || Infinity }]));
    const expired = [...byKey].filter(([, { ttl }]) => ttl < 0).map(([key]) => key);
    const live = new Map([...byKey].filter(([, { ttl }]) => ttl > 0).map(([key, { value }]) => [key, value]));
    await this.#client.delete(expired);
    await this.#client.setMany(live, { ttl: (_, key) => byKey.get(key)?.ttl });
    return /** @type {boolean[] & void} */ (entries.map(() => true));
  }

  /** @param {string} key */
  async delete(key) {
    return (await this.#client.delete(this.#prefix + key)) > 0;
  }

  /**
   * Keyv 5 wants to know whether any key was present, and Keyv 6 which were. Both take one boolean if it is true of
   * all the keys. Otherwise this resolves to a list, which to Keyv 5 is as good as `true`.
   * @param {string[]} keys
   */
  async deleteMany(keys) {
    const present = await this.hasMany(keys);
    await this.#client.delete(keys.map((key) => this.#prefix + key));
    const mixed = present.includes(true) && present.includes(false);
    return /** @type {boolean} */ (mixed ? present : present.includes(true));
  }

  async clear() {
    await this.#client.purge({ prefix: this.#prefix });
  }

  async disconnect() {
    await this.#client.close();
  }
}
