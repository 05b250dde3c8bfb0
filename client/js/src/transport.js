// These are imported, and not taken from the globals, so that a test's fake timers don't stop them.
import { performance } from "node:perf_hooks";
import { clearInterval, setInterval } from "node:timers";
import { json } from "./codecs.js";
import { Connection, header } from "./connection.js";
import { endpoint } from "./endpoint.js";
import { statusError, UnavailableError } from "./errors.js";
import { Health } from "./health.js";

/** How many requests have a turn at once, and so about how many connections a burst shares. */
const TURNS = 64;
/** A slow request's turn ends early, so that waiters for a lease don't hold up hits, or the PUT that they wait for. */
const MAX_TURN = 50;
/** Less than the time after which load balancers drop an idle connection, often without a word. */
const MAX_IDLE_TIME = 30_000;
/** How often within one timeout a cache that holds requests is checked. */
const CHECKS_PER_TIMEOUT = 4;
/** The server takes 16 KiB of request line and headers. This leaves room for their fixed text, and for what a proxy adds. */
const MAX_HEAD = 15 * 1024;

/**
 * @typedef {object} Request
 * @property {"GET" | "PUT" | "POST" | "DELETE"} method
 * @property {string} target A path and a query, both escaped.
 * @property {string} [headers] Each line ends in CRLF.
 * @property {string | Uint8Array} [body]
 * @property {number} [wait] How long a healthy cache may hold it.
 * @property {boolean} [once] It must not be sent twice.
 */

/** @typedef {import("./connection.js").Reply} Reply */

/** @type {Request} */
const HEALTH_REQUEST = { method: "GET", target: "/healthz" };

class TimeoutError extends Error {}

/** Exchanges requests for replies, over connections that it keeps. */
export class Transport {
  #endpoint;
  #timeout;
  #health = new Health(() => this.#isSilent());
  /** @type {Connection[]} The latest used is last. */
  #idle = [];
  /** @type {Map<Connection, Request>} */
  #busy = new Map();
  /** @type {Set<object>} The requests that have a turn. */
  #turns = new Set();
  /** @type {(() => void)[]} Starts each request that waits for a turn. */
  #queue = [];
  /** @type {NodeJS.Timeout | undefined} One timer for all requests, which costs less than one for each. */
  #watchdog;
  /** Milliseconds since the last health check ended; -Infinity while one is under way. */
  #unchecked = 0;

  /** @param {import("./client.js").ClientOptions} options */
  constructor(options) {
    this.#endpoint = endpoint(options);
    this.#timeout = options.timeout ?? 1000;
    if (!(this.#timeout > 0)) throw new RangeError("nexcached: the timeout must be above zero");
  }

  closeIdle() {
    for (const connection of this.#idle.splice(0)) connection.destroy();
  }

  /**
   * Whether the server takes a request's line and headers.
   * @param {Request} request
   */
  headFits({ target, headers = "" }) {
    return target.length + Buffer.byteLength(this.#endpoint.headers) + Buffer.byteLength(headers) <= MAX_HEAD;
  }

  /**
   * Returns a successful reply or a miss. Any other is an error.
   * @param {Request} request An object of this call's own.
   * @returns {Promise<Reply>}
   */
  send(request) {
    return new Promise((resolve, reject) => {
      const end = (/** @type {Reply | Error} */ outcome) => {
        const error = outcome instanceof Error ? this.#unavailable(outcome) : refusal(outcome);
        this.#endTurn(request);
        if (error) reject(error);
        else resolve(/** @type {Reply} */ (outcome));
      };
      const start = () => {
        this.#turns.add(request);
        try {
          this.#roundTrip(request, end);
        } catch (cause) {
          end(/** @type {Error} */ (cause)); // such as a TLS key that Node can't read
        }
      };
      if (this.#turns.size < TURNS) start();
      else this.#queue.push(start);
    });
  }

  /**
   * `send` for a request that is not worth waiting out a timeout.
   * @param {Request} request
   */
  sendUnlessSilent(request) {
    if (this.#health.skip()) return Promise.reject(new UnavailableError("the cache is unavailable: it does not answer"));
    return this.send(request);
  }

  /** @param {Request} request */
  #endTurn(request) {
    const hadTurn = this.#turns.delete(request);
    if (hadTurn) this.#queue.shift()?.();
  }

  /** @param {Error} cause */
  #unavailable(cause) {
    if (cause instanceof TimeoutError) {
      this.closeIdle(); // whatever dropped this connection has dropped the others too
      this.#health.noteSilence();
    }
    return new UnavailableError(`the cache is unavailable: ${String(cause)}`, { cause });
  }

  /**
   * @param {Request} request
   * @param {(outcome: Reply | Error) => void} onEnd
   */
  #roundTrip(request, onEnd) {
    const kept = this.#take();
    const connection = kept ?? new Connection(this.#endpoint.address);
    const { method, target, headers = "", body } = request;
    const length = body === undefined ? "" : `Content-Length: ${Buffer.byteLength(body)}\r\n`;

    this.#busy.set(connection, request);
    this.#watchdog ??= this.#startWatchdog();
    connection.holdProcess(request !== HEALTH_REQUEST);
    connection.send(`${method} ${target} HTTP/1.1\r\n${this.#endpoint.headers}${headers}${length}\r\n`, body ?? "", (outcome) => {
      this.#busy.delete(connection);
      this.#keep(connection);
      // The server may close an idle connection just as a request sets out on it.
      const wasClosed = kept && outcome instanceof Error && !(outcome instanceof TimeoutError) && !connection.replying;
      if (wasClosed && !request.once) {
        this.closeIdle(); // the others have been idle for longer
        this.#roundTrip(request, onEnd);
      } else {
        onEnd(outcome);
      }
    });
  }

  #take() {
    for (let connection = this.#idle.pop(); connection; connection = this.#idle.pop()) {
      if (connection.open && performance.now() - connection.lastUsed < MAX_IDLE_TIME) return connection;
      connection.destroy();
    }
  }

  /** @param {Connection} connection */
  #keep(connection) {
    if (!connection.open || this.#idle.length >= TURNS) return connection.destroy();
    connection.holdProcess(false);
    connection.lastUsed = performance.now();
    this.#idle.push(connection);
  }

  #startWatchdog() {
    const tick = Math.min(this.#timeout / CHECKS_PER_TIMEOUT, MAX_TURN) / 2;
    return setInterval(() => this.#watch(tick), tick).unref();
  }

  /**
   * Ends the turns and the requests that are overdue. It counts ticks and reads no clock, so that time in which this
   * process was too busy to look for a reply is not held against the cache.
   * @param {number} tick
   */
  #watch(tick) {
    if (this.#busy.size === 0) {
      clearInterval(this.#watchdog);
      this.#watchdog = undefined;
    }
    this.#unchecked += tick;
    for (const [connection, request] of [...this.#busy]) {
      connection.silence += tick;
      if (connection.silence > MAX_TURN) this.#endTurn(request);
      if (connection.silence > (request.wait ?? 0) + this.#timeout) connection.destroy(new TimeoutError("no reply in time"));
    }
    if (this.#unchecked >= this.#timeout / CHECKS_PER_TIMEOUT && this.#held().length > 0) void this.#checkHealth();
  }

  /** Returns the connections whose request has been held for long enough to ask why. */
  #held() {
    const held = [...this.#busy].filter(([{ silence }, { wait }]) => wait && silence >= this.#timeout / CHECKS_PER_TIMEOUT);
    return held.map(([connection]) => connection);
  }

  /** A cache that holds a request for a lease or a loader is as silent as a frozen one. This tells them apart. */
  async #checkHealth() {
    this.#unchecked = -Infinity;
    const silent = await this.#isSilent();
    this.#unchecked = 0;
    if (!silent) return;
    for (const connection of this.#held()) connection.destroy(new TimeoutError("no reply to a health check"));
  }

  /** @returns {Promise<boolean>} */
  #isSilent() {
    return new Promise((resolve) => this.#roundTrip(HEALTH_REQUEST, (outcome) => resolve(outcome instanceof TimeoutError)));
  }
}

/**
 * Returns the error of a reply that is neither a success nor a miss. Only the cache's own 404 for a key has a Cache-Status.
 * @param {Reply} reply
 */
function refusal(reply) {
  if (reply.status < 300 || (reply.status === 404 && header(reply, "cache-status"))) return;
  return statusError(reply.status, detail(reply) ?? "the reply is not from nexcached");
}

/** @param {Reply} reply */
function detail({ body }) {
  try {
    return /** @type {{detail?: string}} */ (json.decode(body)).detail;
  } catch {
    return undefined;
  }
}
