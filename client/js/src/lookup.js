import { performance } from "node:perf_hooks";
import { ACCEPT_VALUES, batchBody, batches, records } from "./batch.js";
import { json } from "./codecs.js";
import { header } from "./connection.js";
import { keyTarget, storedKey } from "./names.js";
import { durationText, param, SLOW_CALL_WAIT } from "./options.js";

/** @typedef {import("./transport.js").Transport} Transport */

/** The answers to reads with a lease. A key has a value, a lease, both if the value is stale, or neither. */
export class Lookup {
  /** @type {Map<string, Buffer>} */
  bodies = new Map();
  /** @type {Set<string>} The misses whose lease another caller holds. */
  pending = new Set();
  #transport;
  #leases;

  /**
   * @param {Transport} transport
   * @param {import("./leases.js").Leases} leases Takes on those that come with the replies.
   */
  constructor(transport, leases) {
    this.#transport = transport;
    this.#leases = leases;
  }

  /**
   * Reads a key, and waits while another caller holds its lease.
   * @param {string} key
   */
  async one(key) {
    const wait = this.#leases.length;
    const target = keyTarget("/keys/", key, param("lease", durationText(wait)));
    const start = performance.now();
    let reply = await this.#transport.sendUnlessSilent({ method: "GET", target, wait });
    if (reply.status === 404 && !header(reply, "lease") && performance.now() - start >= wait) {
      // When a holder dies, the other waits run out just after its successor has started. Wait for that one too.
      reply = await this.#transport.sendUnlessSilent({ method: "GET", target, wait });
    }
    if (reply.status === 200) this.bodies.set(key, reply.body);
    this.#leases.take(key, header(reply, "lease"));
  }

  /**
   * Reads keys, and never waits for another caller.
   * @param {string[]} keys
   */
  async many(keys) {
    const target = `/batch/get?lease=${durationText(this.#leases.length)}`;
    for (const batch of batches(keys)) {
      const request = { target, headers: ACCEPT_VALUES, body: batchBody(batch), wait: SLOW_CALL_WAIT };
      const reply = await this.#transport.sendUnlessSilent({ method: "POST", ...request });
      const values = records(reply.body, batch.length + 1);
      // The last record names the leases, by their stored keys.
      const last = /** @type {{leases?: Record<string, string>, pending?: string[]}} */ (json.decode(/** @type {Buffer} */ (values.pop())));
      const tokens = new Map(Object.entries(last.leases ?? {}));
      const pending = new Set(last.pending);
      for (const [i, key] of batch.entries()) {
        const stored = storedKey(key);
        if (typeof values[i] !== "number") this.bodies.set(key, values[i]);
        if (pending.has(stored)) this.pending.add(key);
        this.#leases.take(key, tokens.get(stored));
      }
    }
  }
}
