/** The cache refused a request, or could not be asked. */
export class CacheError extends Error {
  /**
   * @param {string} message
   * @param {{status?: number, cause?: unknown}} [options]
   */
  constructor(message, options = {}) {
    super(`nexcached: ${message}`, options);
    this.name = new.target.name;
    /** The HTTP status, if the server answered. */
    this.status = options.status;
  }
}

/** The cache is down, frozen or overloaded, or a proxy has answered in its place. */
export class UnavailableError extends CacheError {}

/**
 * @param {number} status
 * @param {string} detail
 */
export function statusError(status, detail) {
  const refused = status >= 400 && status < 500 && ![404, 408, 429].includes(status);
  const Kind = refused ? CacheError : UnavailableError;
  return new Kind(`${status}: ${detail}`, { status });
}

/**
 * @param {unknown} error
 * @param {number} status
 * @returns {error is CacheError}
 */
export function hasStatus(error, status) {
  return error instanceof CacheError && error.status === status;
}
