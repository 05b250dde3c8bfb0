import net from "node:net";
import tls from "node:tls";
import { HTTPParser } from "http-parser-js";

/**
 * @typedef {object} Reply
 * @property {number} status
 * @property {string[]} headers Names and values in turn.
 * @property {Buffer} body
 */

/** @typedef {net.NetConnectOpts & {tls?: tls.ConnectionOptions}} Address */

/** All sockets read into it, and each read is parsed before the next. That spares a hit the cost of a stream. */
const readBuffer = Buffer.allocUnsafeSlow(64 * 1024);

/** Carries one request at a time. */
export class Connection {
  /** Whether it can carry another request. */
  open = true;
  /** Whether a byte of the current reply has come. */
  replying = false;
  /** Milliseconds since the request was sent, or a part of its reply came. The transport counts them. */
  silence = 0;
  lastUsed = 0;

  #socket;
  #parser = new HTTPParser(HTTPParser.RESPONSE);
  /** @type {((outcome: Reply | Error) => void) | undefined} */
  #onEnd;
  #head = { statusCode: 0, headers: /** @type {string[]} */ ([]), shouldKeepAlive: false };
  /** @type {Buffer[]} */
  #chunks = [];

  /** @param {Address} address */
  constructor(address) {
    const onread = { buffer: readBuffer, callback: (/** @type {number} */ size) => this.#parse(size) };
    const options = { ...address, ...address.tls, onread };
    this.#socket = address.tls ? tls.connect(options) : net.connect(options);
    this.#socket.setNoDelay();
    this.#socket.on("error", (/** @type {Error} */ error) => this.destroy(error));
    this.#socket.on("end", () => {
      this.#parser.finish(); // ends a reply that has no length
      this.destroy();
    });
    this.#parser[HTTPParser.kOnHeadersComplete] = (head) => void (this.#head = head);
    this.#parser[HTTPParser.kOnBody] = (chunk) => void this.#chunks.push(Buffer.from(chunk));
    this.#parser[HTTPParser.kOnMessageComplete] = () => this.#complete();
  }

  /**
   * @param {string} head
   * @param {string | Uint8Array} body
   * @param {(outcome: Reply | Error) => void} onEnd Called once.
   */
  send(head, body, onEnd) {
    this.#onEnd = onEnd;
    this.replying = false;
    this.silence = 0;
    this.#socket.write(typeof body === "string" ? head + body : Buffer.concat([Buffer.from(head), body]));
  }

  /** @param {boolean} keepsAlive Whether the connection keeps the process from ending. */
  holdProcess(keepsAlive) {
    if (keepsAlive) this.#socket.ref();
    else this.#socket.unref();
  }

  /** @param {Error} [error] Ends the current request. */
  destroy(error) {
    this.open = false;
    this.#socket.destroy();
    if (this.#onEnd) this.#end(error ?? new Error("the connection was closed"));
  }

  /** @param {number} size */
  #parse(size) {
    this.replying = true;
    this.silence = 0;
    const parsed = this.#onEnd ? this.#parser.execute(readBuffer, 0, size) : new Error("nothing was asked");
    if (parsed instanceof Error) this.destroy(new Error("the reply is not HTTP", { cause: parsed }));
    return true;
  }

  #complete() {
    const body = this.#chunks.length === 1 ? this.#chunks[0] : Buffer.concat(this.#chunks);
    this.#chunks = [];
    // The server refuses a body that is too long without reading it, and the rest must not pass for a request.
    this.open = this.#head.shouldKeepAlive && this.#socket.writableLength === 0;
    this.#end({ status: this.#head.statusCode, headers: this.#head.headers, body });
  }

  /** @param {Reply | Error} outcome */
  #end(outcome) {
    const onEnd = this.#onEnd;
    this.#onEnd = undefined;
    onEnd?.(outcome);
  }
}

/**
 * @param {Reply} reply
 * @param {string} name In lower case.
 */
export function header({ headers }, name) {
  for (let i = 0; i < headers.length; i += 2) {
    if (headers[i].toLowerCase() === name) return headers[i + 1];
  }
}
