// The diagnosis, the hot keys and the totals.
/* exported drawDiagnosis, keyLink, drawHotKeys, drawTotals */

const LONGEST_KEY_SHOWN = 200;
const COMPRESSION_STARTS = 7 / 8;

/** @param {Finding[]} findings */
function drawDiagnosis(findings) {
  find("#diagnosis").dataset.level = findings[0].level;
  children(find("#findings"), "p", findings.length).forEach((sentence, i) => {
    sentence.id = findings.findIndex(f => f.cause === findings[i].cause) === i ? findings[i].cause : "";
    showSentence(sentence, findings[i].text);
  });
  const url = new URL("keys/greeting", location.origin + location.pathname);
  find("#first-step").hidden = findings[0].cause !== "empty";
  show(find("#first-step pre"), `curl -X PUT -d hello ${url}\ncurl ${url}`);
}

/**
 * @param {string} key
 * @returns {Link}
 */
function keyLink(key) {
  return {text: key.length > LONGEST_KEY_SHOWN ? `${key.slice(0, LONGEST_KEY_SHOWN)}…` : key, open: () => openEntry(key)};
}

/** @param {HotKey[]} keys */
function drawHotKeys(keys) {
  showTable(find("#hot-keys"), keys.map(k => [keyLink(k.key), count(k.hits), count(k.misses), k.found ? bytes(k.size) : "–"]));
}

/** @param {Stats} s */
function drawTotals(s) {
  find("#about").textContent = `${s.version} · up ${age(s.uptime_seconds)} · at most ${bytes(s.max_memory)}`;
  showList(find("#totals dl"), [
    ["Entries", count(s.entries) + (s.capacity ? ` of ${count(s.capacity)}` : "")],
    ["Hits", count(s.hits)],
    ["Misses", count(s.misses)],
    ["Stale hits", count(s.stale_hits)],
    ["Evictions", count(s.evictions)],
    ["Expirations", count(s.expirations)],
    ["Loads", count(s.loads)],
    ["Failed loads", count(s.load_errors)],
    ["Refusals", count(s.refusals)],
    ["Last dump", lastDump(s)],
    ["Open leases", s.leases ? count(s.leases) : ""],
  ]);
  showSentence(find("#compression"), compression(s));
  find("#fleet").hidden = !s.fleet;
  if (s.fleet) {
    showList(find("#fleet dl"), [
      ["Valkey", s.fleet.reachable ? "In reach" : "Out of reach"],
      ["Near hits", count(s.fleet.near_hits)],
      ["Shared hits", count(s.fleet.shared_hits)],
      ["Times emptied", count(s.fleet.resets)],
    ]);
    const warnings = s.fleet.warnings ?? [];
    children(find("#fleet ul"), "li", warnings.length).forEach((item, i) => showSentence(item, warnings[i]));
  }
}

/** @param {Stats} s */
function lastDump({dump}) {
  if (!dump) return "Off";
  return dump.age_seconds === undefined ? "None yet" : `${age(dump.age_seconds)} ago`;
}

/** @param {Stats} s */
function compression(s) {
  if (!s.compression) return "Compression is off: NEXCACHED_COMPRESSION=false.";
  if (s.entries === 0) return "";
  if (s.compressed_entries === 0) {
    const tried = s.bytes + s.lent_bytes >= COMPRESSION_STARTS * s.max_bytes;
    return tried ? "The cache is full, but its values don't compress." : "Compression starts when the memory is nearly full.";
  }
  const held = `${percent(s.compressed_entries / s.entries)} of the entries are compressed, and ` +
    `${bytes(s.value_bytes)} of values are held in ${bytes(s.bytes)}, with their keys.`;
  return s.value_bytes > s.bytes ? `Compression saves at least ${bytes(s.value_bytes - s.bytes)}: ${held}` : held;
}
