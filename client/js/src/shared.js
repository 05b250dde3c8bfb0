import { json } from "./codecs.js";
import { UnavailableError } from "./errors.js";
import { Flights } from "./flights.js";
import { Transport } from "./transport.js";

/** What the calls of one client share. */
export class Shared {
  flights = new Flights();
  /** @type {Set<Promise<unknown>>} */
  refreshes = new Set();
  outageReported = false;

  /** @param {import("./client.js").ClientOptions} options */
  constructor(options) {
    this.transport = new Transport(options);
    this.codec = options.codec ?? json;
    this.onError = options.onError ?? ((/** @type {unknown} */ error) => console.warn(String(error)));
  }

  /**
   * Passes on an error that `getOrLoad` works around. An outage is reported once, not on each call.
   * @param {unknown} error
   */
  report(error) {
    if (error instanceof UnavailableError) {
      if (this.outageReported) return;
      this.outageReported = true;
    }
    this.onError(error);
  }
}
