// The server's latest figures, and its clock, which the browser's may differ from.
/* exported latest, noteStats, serverTime */

/** @type {Stats | undefined} */
let latest;
let latestAt = 0;

/** @param {Stats} stats */
function noteStats(stats) {
  latest = stats;
  latestAt = performance.now();
}

/** In milliseconds, as Date.now gives. */
function serverTime() {
  if (!latest) return Date.now();
  return Date.parse(latest.started_at) + 1000 * latest.uptime_seconds + performance.now() - latestAt;
}
