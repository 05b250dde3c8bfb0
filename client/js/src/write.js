import { batches } from "./batch.js";
import { json } from "./codecs.js";
import { CacheError, hasStatus } from "./errors.js";
import { keyTarget, storedKey, storedTag } from "./names.js";
import { durationText, MAX_LIFETIME, param } from "./options.js";

/** @typedef {import("./transport.js").Transport} Transport */

/**
 * A value on its way to the cache.
 * @typedef {object} Entry
 * @property {string} key
 * @property {string | Uint8Array} body
 * @property {string} contentType
 * @property {number | undefined} ttl
 * @property {string[] | undefined} tags As they are stored.
 * @property {number | undefined} staleSeconds
 * @property {string} [lease]
 */

/**
 * Values by their keys.
 * @template T
 * @typedef {Iterable<readonly [string, T]> | Readonly<Record<string, T>>} Values
 */

/** Why an entry whose lease has ended was left out. */
export const SUPERSEDED = new CacheError("the lease has ended");

/**
 * @template T
 * @param {Values<T>} values
 * @returns {(readonly [string, T])[]}
 */
export function pairs(values) {
  const isObject = typeof values === "object" && values !== null;
  const all = isObject && (Symbol.iterator in values ? [...values] : Object.entries(values));
  if (!all || !all.every((pair) => Array.isArray(pair) && typeof pair[0] === "string")) {
    throw new TypeError("nexcached: give the values by their keys, as a Map, an object or [key, value] pairs");
  }
  return all;
}

/**
 * @template T
 * @param {import("./codecs.js").Codec} codec
 * @param {string} key
 * @param {T} value
 * @param {import("./options.js").EntryOptions<T>} options
 * @returns {Entry}
 */
export function newEntry(codec, key, value, { ttl, tags, staleWhileRevalidate = 0 }) {
  const names = typeof tags === "function" ? tags(value, key) : tags;
  if (typeof names === "string") throw new TypeError("nexcached: tags must be an array of strings, not one string");
  const body = codec.encode(value);
  if (typeof body !== "string" && !ArrayBuffer.isView(body)) throw new TypeError("nexcached: a codec must encode to a string or bytes");
  return {
    key,
    body,
    contentType: codec.contentType,
    ttl: typeof ttl === "function" ? ttl(value, key) : ttl,
    tags: names?.length ? names.map(storedTag) : undefined,
    staleSeconds: staleWhileRevalidate > 0 ? Math.ceil(Math.min(staleWhileRevalidate, MAX_LIFETIME) / 1000) : undefined,
  };
}

/**
 * Stores entries, and returns why some were left out, by their stored keys: SUPERSEDED, or the refusal of a value that
 * is too large. A batch that is too long for the server, or for a proxy, is halved.
 * @param {Transport} transport
 * @param {Entry[]} entries
 * @param {number} [batchSize]
 * @param {Map<string, CacheError>} leftOut
 */
export async function putAll(transport, entries, batchSize, leftOut = new Map()) {
  for (const batch of batches(entries, batchSize)) {
    try {
      const superseded = batch.length === 1 ? await put(transport, batch[0]) : await putBatch(transport, batch);
      for (const key of superseded) leftOut.set(key, SUPERSEDED);
    } catch (error) {
      if (!hasStatus(error, 413)) throw error;
      if (batch.length === 1) leftOut.set(storedKey(batch[0].key), error);
      else await putAll(transport, batch, Math.ceil(batch.length / 2), leftOut);
    }
  }
  return leftOut;
}

/**
 * @param {Transport} transport
 * @param {Entry[]} batch
 */
async function putBatch(transport, batch) {
  const entries = batch.map(({ key, body, contentType, ttl, tags, staleSeconds, lease }) => ({
    key: storedKey(key),
    value: typeof body === "string" ? body.toWellFormed() : undefined,
    value_base64: typeof body === "string" ? undefined : Buffer.from(body).toString("base64"),
    content_type: contentType,
    ttl: durationText(ttl),
    tags,
    stale_while_revalidate: staleSeconds?.toString(),
    lease,
  }));
  const reply = await transport.send({ method: "POST", target: "/batch/put", body: JSON.stringify({ entries }) });
  return /** @type {{superseded?: string[]}} */ (json.decode(reply.body)).superseded ?? [];
}

/**
 * Stores one entry, as a batch if its key and tags are too long for a PUT.
 * @param {Transport} transport
 * @param {Entry} entry
 */
export async function put(transport, entry) {
  const request = putRequest(entry);
  if (!transport.headFits(request)) return await putBatch(transport, [entry]);
  try {
    await transport.send(request);
    return [];
  } catch (error) {
    if (!hasStatus(error, 412)) throw error;
    return [storedKey(entry.key)];
  }
}

/**
 * @param {Entry} entry
 * @returns {import("./transport.js").Request}
 */
function putRequest({ key, body, contentType, ttl, tags, staleSeconds, lease }) {
  let headers = `Content-Type: ${contentType}\r\n`;
  if (tags) headers += `Cache-Tag: ${tags.join(",")}\r\n`;
  if (staleSeconds) headers += `Cache-Control: stale-while-revalidate=${staleSeconds}\r\n`;
  if (lease) headers += `Lease: ${lease}\r\n`;
  return { method: "PUT", target: keyTarget("/keys/", key, param("ttl", durationText(ttl))), headers, body };
}
