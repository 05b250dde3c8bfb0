/** The longest lifetime that the server counts: ten years. A longer one is sent as "never". */
export const MAX_LIFETIME = 3653 * 24 * 3600 * 1000;

/** How long a healthy cache may take over a purge, or a read that calls its loader. */
export const SLOW_CALL_WAIT = 15_000;

/**
 * @template [T=unknown]
 * @typedef {object} EntryOptions
 * @property {number | ((value: T, key: string) => number | undefined)} [ttl] The lifetime in milliseconds, or `Infinity`.
 *   By default the server's TTL setting. A loaded value is not stored if a function gives it zero or less.
 * @property {readonly string[] | ((value: T, key: string) => readonly string[])} [tags] They let `purge` remove the entry.
 * @property {number} [staleWhileRevalidate] Milliseconds after its lifetime in which `getOrLoad` returns the value while
 *   refreshing it. Rounded up to whole seconds.
 */

/**
 * `lease` is how many milliseconds after this process dies during a load another caller takes over. A caller waits for
 * another's load for twice as long. By default 10 seconds, and at most 5 minutes.
 * @template [T=unknown]
 * @typedef {EntryOptions<T> & {lease?: number}} LoadOptions
 */

/** A write takes `lease` too, so that one object can serve both kinds of call. */
export const ENTRY_OPTIONS = ["ttl", "tags", "staleWhileRevalidate", "lease"];

/**
 * Refuses an option that would otherwise be ignored, such as `tag` for `tags`.
 * @param {unknown} options
 * @param {readonly string[]} known
 */
export function checkOptions(options, known) {
  // A Map, a Date or a promise is an object too, but has no names to check.
  if (Object.prototype.toString.call(options) !== "[object Object]") {
    throw new TypeError(`nexcached: the options must be an object, with any of ${known.join(", ")}`);
  }
  for (const name in /** @type {object} */ (options)) {
    if (!known.includes(name)) throw new TypeError(`nexcached: there is no option "${name}"; use any of ${known.join(", ")}`);
  }
}

/**
 * Spells a duration as the server reads it.
 * @param {number | undefined} milliseconds
 */
export function durationText(milliseconds) {
  if (milliseconds === undefined) return undefined;
  return milliseconds > MAX_LIFETIME ? "never" : `${Math.ceil(milliseconds)}ms`;
}

/**
 * Returns a query parameter, or nothing if it has no value.
 * @param {string} name
 * @param {string | undefined} value
 */
export function param(name, value) {
  return value === undefined ? "" : `&${name}=${encodeURIComponent(value)}`;
}
