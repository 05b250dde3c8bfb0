// The table of prefixes, whose rows can be opened.
/* exported refreshPrefixes, refreshPrefixesIfDue, openPrefix */

// The server passes every entry to fill the table, so a large cache is asked less often.
const ENTRIES_PER_MS = 100;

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
  const mine = trail;
  prefixesDueAt = Infinity;
  try {
    /** @type {{prefixes: Prefix[]}} */
    const {prefixes} = await askFor("stats/prefixes", {prefix: mine[mine.length - 1]});
    if (mine === trail) drawPrefixes(prefixes, "No keys yet.");
  } catch (error) {
    if (mine === trail) drawPrefixes([], `These figures could not be had: ${messageOf(error)}`);
  }
  prefixesDueAt = performance.now() + (latest?.entries ?? 0) / ENTRIES_PER_MS;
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
