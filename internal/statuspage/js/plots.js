// The four plots of the last minute.
/* exported drawPlots */

const WINDOW_SECONDS = 60;

/**
 * @typedef {"hits" | "misses" | "requests" | "loads" | "load_seconds" | "uptime_seconds"} Counter
 * @typedef {object} Plot
 * @property {(grew: (counter: Counter) => number, s: Stats) => number} value
 *   of the interval between two polls; NaN, as from 0/0, leaves a gap
 * @property {(value: number) => string} format
 * @property {(values: number[], s: Stats) => number} top the value at the top of the plot
 * @property {(s: Stats) => string} note
 */

/** @type {Record<string, Plot>} */
const PLOTS = {
  ratio: {
    value: grew => grew("hits") / (grew("hits") + grew("misses")),
    format: percent,
    top: () => 1,
    note: s => s.hits + s.misses ? `${percent(s.hit_ratio)} since the start` : "No reads yet",
  },
  rate: {
    value: grew => Math.max(0, grew("requests")) / grew("uptime_seconds"),
    format: n => count(Math.round(n)),
    top: values => ceiling(values, 10),
    note: s => `${count(s.connections)} ${s.connections === 1 ? "connection" : "connections"}`,
  },
  memory: {
    value: (_, s) => s.bytes,
    format: bytes,
    top: (values, s) => Math.max(s.max_bytes, ...values),
    note: s => fullness(s) + compressionGain(s),
  },
  latency: {
    value: grew => grew("load_seconds") / grew("loads"),
    format: duration,
    top: values => ceiling(values, 0.001),
    note: s => s.loads ? `${duration(s.load_seconds / s.loads)} since the start` : "No loads yet",
  },
};

/**
 * How full the cache is, by the limit that binds.
 * @param {Stats} s
 */
function fullness(s) {
  if (s.capacity && s.sizing_limit === "capacity") {
    return `${percent(s.entries / s.capacity)} of CAPACITY, ${count(s.capacity)} entries`;
  }
  return `${percent(s.bytes / s.max_bytes)} of the room`;
}

/** @param {Stats} s */
function compressionGain(s) {
  const gain = s.value_bytes / s.bytes;
  return s.compressed_entries && gain > 1 ? `\nHolds ${gain.toFixed(1)}× by compression` : "";
}

/**
 * The least of 1, 2, 5, 10, 20... that no value exceeds.
 * @param {number[]} values
 * @param {number} least
 */
function ceiling(values, least) {
  const most = Math.max(least, ...values);
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([1, 2, 5].find(step => step * power >= most) ?? 10);
}

/** @type {Stats[]} */
let polls = [];

/** @param {Stats} now */
function drawPlots(now) {
  polls = polls.filter(old => old.started_at === now.started_at && now.uptime_seconds - old.uptime_seconds <= WINDOW_SECONDS);
  polls.push({...now, requests: now.requests - ownRequests}); // the page's own are not traffic
  for (const [id, plot] of Object.entries(PLOTS)) drawPlot(find(`#${id}`), plot, now);
}

/**
 * @param {HTMLElement} card
 * @param {Plot} plot
 * @param {Stats} now
 */
function drawPlot(card, plot, now) {
  const values = polls.map((s, i) => plot.value(counter => i === 0 ? NaN : s[counter] - polls[i - 1][counter], s));
  const top = plot.top(values.filter(Number.isFinite), now);

  /** @type {number[][][]} the points of each unbroken stretch of the line */
  const stretches = [[]];
  values.forEach((value, i) => {
    const x = 100 - (now.uptime_seconds - polls[i].uptime_seconds) / WINDOW_SECONDS * 100;
    if (Number.isFinite(value)) stretches[stretches.length - 1].push([x, 100 - value / top * 100]);
    else stretches.push([]);
  });
  const drawn = stretches.filter(points => points.length);
  find(".line", card).setAttribute("d", drawn.map(points => `M${points.join("L")}h0`).join(""));
  find(".area", card).setAttribute("d", drawn.map(points => `M${points[0][0]},100L${points.join("L")}V100Z`).join(""));

  const latest = values[values.length - 1];
  find("strong", card).textContent = Number.isFinite(latest) ? plot.format(latest) : "–";
  find(".note", card).textContent = plot.note(now);
  find(".top", card).textContent = plot.format(top);
}

for (const card of document.querySelectorAll(".plot")) {
  card.append(fromTemplate("#plot"));
}
