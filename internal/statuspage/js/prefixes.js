// The table of prefixes, whose rows can be opened.
/* exported refreshPrefixes, refreshPrefixesIfDue, openPrefix */

// The server passes every entry to fill the table. It gets this many times as long to rest.
const REST_FACTOR = 20;
// Any more time than this was spent on the way, and not by the server.
const MS_PER_ENTRY = 0.002;

/** The prefixes that were opened on the way to the one on show, which is the last. */
let trail = [""];
let prefixesDueAt = 0;

/** @param {string} prefix */
function openPrefix(prefix) {
  trail = [...trail.filter(parent => parent !== prefix && prefix.startsWith(parent)), prefix];
  void refreshPrefixes();
  openKeys("prefix", prefix);
}

async function refreshPrefixesIfDue() {
  if (performance.now() >= prefixesDueAt) await refreshPrefixes();
}

async function refreshPrefixes() {
  const mine = trail, began = performance.now();
  prefixesDueAt = Infinity;
  try {
    /** @type {{prefixes: Prefix[]}} */
    const {prefixes} = await askFor("stats/prefixes", {prefix: mine[mine.length - 1]});
    if (mine === trail) drawPrefixes(prefixes, "No keys yet.");
    prefixesDueAt = performance.now() + REST_FACTOR * Math.min(performance.now() - began, MS_PER_ENTRY * (latest?.entries ?? 0));
  } catch (error) {
    if (mine === trail) drawPrefixes([], `These figures could not be had: ${messageOf(error)}`);
    prefixesDueAt = 0;
  }
}

/**
 * @param {Prefix[]} prefixes
 * @param {string} ifNone
 */
function drawPrefixes(prefixes, ifNone) {
  const parent = trail[trail.length - 1];
  find("#trail").hidden = parent === "";
  children(find("#trail"), "button", trail.length).forEach((button, i) => {
    const prefix = trail[i];
    showLink(button, {text: i === 0 ? "all" : prefix.slice(trail[i - 1].length), open: () => openPrefix(prefix)});
  });
  find("#prefixes .none").textContent = ifNone;
  showTable(find("#prefixes"), prefixes.toSorted((a, b) => b.bytes - a.bytes).map(p => [
    {text: p.prefix || (prefixes.length > 1 ? "(all others)" : "(all)"), open: () => openPrefix(p.prefix || parent)},
    bytes(p.bytes),
    hitRatio(p),
    count(p.hits + p.misses),
    count(p.entries),
    count(p.evictions),
  ]));
}
