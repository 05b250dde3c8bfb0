import { createHash } from "node:crypto";

// The server's limits, in bytes, and how much of a hashed key stays readable.
const MAX_KEY = 4096;
const MAX_TAG = 256;
const MAX_READABLE = 512;

// It comes before a hash. A name that holds it is hashed too, so that it can't pass for another name.
const HASH_MARK = "#sha256:";

// Printable ASCII with no "#" or ".", which one quick match can pass.
const COMMON_KEY = new RegExp(`^[ !"$-\\-/-~]{1,${MAX_KEY}}$`);
const NOT_TEXT = /[\p{Control}\p{Surrogate}]/u;
const DOT_SEGMENT = /(?:^|\/)\.\.?(?=\/|$)/;
const EMPTY_OR_DOT_SEGMENT = /^\/|\/\/|(?:^|\/)\.\.?(?:\/|$)/;
const COMMA_OR_OUTER_SPACE = /,|^\p{White_Space}|\p{White_Space}$/u;

/**
 * Returns the key as the server knows it. That is the key itself, unless the server would refuse it: then it is the
 * key's readable prefix, "#sha256:" and its hash. Every nexcached client gives the same result.
 * @param {string} key
 */
export function storedKey(key) {
  if (typeof key === "string" && COMMON_KEY.test(key)) return key;
  return isPlain(key, MAX_KEY) && !DOT_SEGMENT.test(pathOf(key)) ? key : readablePrefix(key) + hash(key);
}

/**
 * Returns the path and the query of a request for one key. A proxy may merge slashes and resolve dots in a path, even
 * escaped ones, so a key that has such goes in the query.
 * @param {string} route
 * @param {string} key
 * @param {string} params Each starts with "&".
 */
export function keyTarget(route, key, params) {
  const stored = storedKey(key);
  if (EMPTY_OR_DOT_SEGMENT.test(stored)) return `${route}?key=${encodeURIComponent(stored)}${params}`;
  return route + encodeURIComponent(stored) + params.replace("&", "?");
}

/** @param {string} tag */
export function storedTag(tag) {
  return isPlain(tag, MAX_TAG) && !COMMA_OR_OUTER_SPACE.test(tag) ? tag : hash(tag);
}

/**
 * Refuses a prefix that is more than a hashed key keeps, since a purge would miss such keys.
 * @param {string} prefix
 */
export function checkedPrefix(prefix) {
  if (readablePrefix(prefix) !== prefix) {
    throw new RangeError(`nexcached: a prefix must be at most ${MAX_READABLE} bytes of text with no dot segment; purge by tag`);
  }
  return prefix;
}

/**
 * @param {string} name
 * @param {number} limit
 */
function isPlain(name, limit) {
  if (typeof name !== "string") throw new TypeError(`nexcached: a key or tag must be a string, not ${typeof name}`);
  return name !== "" && Buffer.byteLength(name) <= limit && !NOT_TEXT.test(name) && !name.includes(HASH_MARK);
}

/**
 * What a hashed key keeps: its text, as far as the dots of its first "." or ".." segment.
 * @param {string} key
 */
function readablePrefix(key) {
  const text = key.split(NOT_TEXT, 1)[0];
  const prefix = text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(MAX_READABLE)).read);
  const dots = DOT_SEGMENT.exec(pathOf(prefix));
  return dots ? prefix.slice(0, dots.index + dots[0].length) : prefix;
}

/**
 * Returns a key up to and with its first "?". What follows has no segments.
 * @param {string} key
 */
function pathOf(key) {
  return key.includes("?") ? key.slice(0, key.indexOf("?") + 1) : key;
}

/** @param {string} name */
function hash(name) {
  const sha256 = createHash("sha256");
  // Node would encode every lone surrogate as U+FFFD, and so give different names one hash.
  for (const part of name.split(/(\p{Surrogate})/u)) {
    sha256.update(part.isWellFormed() ? part : encodeSurrogate(part.charCodeAt(0)));
  }
  return HASH_MARK + sha256.digest("hex");
}

/**
 * The three bytes that UTF-8's pattern gives a surrogate.
 * @param {number} unit
 */
function encodeSurrogate(unit) {
  return Uint8Array.of(0xe0 | (unit >> 12), 0x80 | ((unit >> 6) & 0x3f), 0x80 | (unit & 0x3f));
}
