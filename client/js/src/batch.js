import { json } from "./codecs.js";
import { UnavailableError } from "./errors.js";
import { storedKey } from "./names.js";

/** The most keys that the server takes in one request. */
const MAX_BATCH = 1000;

/**
 * Asks for a batch reply that has, for each key in order, a big-endian int32 and then that many bytes.
 * A negative number is minus the status of a key that has no value.
 */
export const ACCEPT_VALUES = "Accept: application/vnd.nexcached.values\r\n";

/**
 * @template T
 * @param {readonly T[]} items
 */
export function* batches(items, size = MAX_BATCH) {
  for (let start = 0; start < items.length; start += size) yield items.slice(start, start + size);
}

/** @param {string[]} keys */
export function batchBody(keys) {
  return JSON.stringify({ keys: keys.map(storedKey) });
}

/**
 * Splits a reply to ACCEPT_VALUES into values and statuses.
 * @param {Buffer} body
 * @param {number} count
 */
export function records(body, count) {
  /** @type {(Buffer | number)[]} */
  const all = [];
  let offset = 0;
  while (offset + 4 <= body.length) {
    const size = body.readInt32BE(offset);
    const start = offset + 4;
    offset = start + Math.max(size, 0);
    all.push(size < 0 ? -size : body.subarray(start, offset));
  }
  if (offset !== body.length || all.length !== count) throw new UnavailableError("the reply is not a whole batch of values");
  return all;
}

/**
 * @param {import("./transport.js").Transport} transport
 * @param {readonly string[]} keys
 */
export async function deleteKeys(transport, keys) {
  let deleted = 0;
  for (const batch of batches(keys)) {
    deleted += deletedCount(await transport.send({ method: "POST", target: "/batch/delete", body: batchBody(batch) }));
  }
  return deleted;
}

/** @param {import("./connection.js").Reply} reply */
export function deletedCount(reply) {
  return /** @type {{deleted: number}} */ (json.decode(reply.body)).deleted;
}
