import { clearInterval, setInterval } from "node:timers";

// A silent cache is probed at each PROBE_INTERVAL, until MAX_IDLE_PROBES in a row have had no caller to serve.
const PROBE_INTERVAL = 150;
const MAX_IDLE_PROBES = 32;

/**
 * Knows whether the cache is silent, as when it is frozen. Only silence is worth remembering, since any other failure
 * comes at once.
 */
export class Health {
  #isSilent;
  /** @type {NodeJS.Timeout | undefined} It runs while the cache is silent. */
  #prober;
  #idleProbes = 0;

  /** @param {() => Promise<boolean>} isSilent Asks the cache. */
  constructor(isSilent) {
    this.#isSilent = isSilent;
  }

  /** Starts to probe. The probes overlap, since one whose packets were dropped tells nothing for a whole timeout. */
  noteSilence() {
    if (this.#prober) return;
    this.#idleProbes = 0;
    this.#prober = setInterval(() => void this.#probe(), PROBE_INTERVAL).unref();
    void this.#probe();
  }

  /** Returns whether the cache is silent, and if so keeps the probes going. */
  skip() {
    this.#idleProbes = 0;
    return this.#prober !== undefined;
  }

  async #probe() {
    this.#idleProbes++;
    const silent = this.#idleProbes <= MAX_IDLE_PROBES && (await this.#isSilent());
    if (silent) return;
    clearInterval(this.#prober);
    this.#prober = undefined;
  }
}
