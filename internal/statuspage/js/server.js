// Requests to the server.
/* exported ask, askFor, readJSON, messageOf, ownRequests */

const TIMEOUT_MS = 4000;
// For requests that pass every entry.
const SCAN_TIMEOUT_MS = 120_000;

let ownRequests = 0;

/**
 * @param {string} path relative to the page
 * @param {RequestInit} options
 */
function ask(path, options = {}) {
  // fetch refuses a URL that holds credentials, and a relative one inherits them from http://user:token@host/.
  const url = new URL(path, location.origin + location.pathname);
  ownRequests++;
  return fetch(url, {cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS), ...options});
}

/**
 * Returns a reply's body, or fails with the server's words.
 * @template T what openapi.yaml says that the body is
 * @param {Response} reply
 * @returns {Promise<T>}
 */
async function readJSON(reply) {
  if (reply.ok) return bodyOf(reply);
  if (reply.headers.get("Content-Type") !== "application/problem+json") throw new Error(`it answered ${reply.status}`);
  /** @type {{detail: string}} */
  const problem = await bodyOf(reply);
  throw new Error(problem.detail);
}

/**
 * @template T
 * @param {Response} reply
 */
function bodyOf(reply) {
  return /** @type {Promise<T>} */ (reply.json());
}

/**
 * Makes a request that may take long.
 * @template T
 * @param {string} path
 * @param {Record<string, string>} query
 * @param {RequestInit} options
 * @returns {Promise<T>}
 */
async function askFor(path, query, options = {}) {
  return readJSON(await ask(`${path}?${new URLSearchParams(query)}`, {signal: AbortSignal.timeout(SCAN_TIMEOUT_MS), ...options}));
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
