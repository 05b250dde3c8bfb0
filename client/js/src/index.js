export { Client } from "./client.js";
export { bytes, json, text } from "./codecs.js";
export { CacheError, UnavailableError } from "./errors.js";
export { storedKey } from "./names.js";

/** @typedef {import("./client.js").ClientOptions} ClientOptions */
/** @typedef {import("./client.js").ReadOptions} ReadOptions */
/** @typedef {import("./codecs.js").Codec} Codec */

/**
 * @template [T=unknown]
 * @typedef {import("./options.js").EntryOptions<T>} EntryOptions
 */

/**
 * @template [T=unknown]
 * @typedef {import("./options.js").LoadOptions<T>} LoadOptions
 */
