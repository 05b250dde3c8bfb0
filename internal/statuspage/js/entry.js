// One key: what the cache holds for it, kept up to date. None of this counts as a read.
/* exported openEntry, refreshEntry, describeExpiry */

const MOST_VARIANTS = 100;

/**
 * @typedef {object} Value
 * @property {string} etag
 * @property {string} type
 * @property {string} text
 * @property {boolean} isHex
 */

/** @type {{key: string, value?: Value} | undefined} the key on show */
let shownEntry;

/** @param {string} key */
function openEntry(key) {
  /** @type {HTMLInputElement} */ (find("#key")).value = key;
  shownEntry = {key};
  find("#look-up").scrollIntoView({block: "nearest"});
  void refreshEntry();
}

async function refreshEntry() {
  const mine = shownEntry;
  if (!mine) return;
  try {
    const listing = await list({key: mine.key, limit: String(MOST_VARIANTS)});
    const own = listing.keys.find(row => !row.variant);
    mine.value = own && !own.status ? await peek(mine.key, mine.value) : undefined;
    if (mine === shownEntry) drawEntry(`${verdictOn(own, listing)}: ${mine.key}`, listing, mine.value);
  } catch (error) {
    if (mine === shownEntry) drawEntry(`The look-up failed: ${messageOf(error)}`, {keys: []}, undefined);
  }
}

/**
 * @param {string} key
 * @param {Value | undefined} known what is on show, which is not downloaded again
 * @returns {Promise<Value | undefined>}
 */
async function peek(key, known) {
  const reply = await ask(`stats/value?${new URLSearchParams({key})}`, {headers: known ? {"If-None-Match": known.etag} : {}});
  if (reply.status === 304) return known;
  if (!reply.ok) return undefined; // it has gone since it was listed, or the server is busy
  const type = [reply.headers.get("Content-Type"), reply.headers.get("Content-Encoding")].filter(Boolean).join(" · ");
  return {etag: reply.headers.get("ETag") ?? "", type, ...await preview(reply)};
}

/**
 * @param {Listed | undefined} own the key's own entry
 * @param {Listing} listing
 */
function verdictOn(own, listing) {
  if (!own) return listing.keys.length ? "Cached only as variants" : "Not cached";
  if (own.status) return `Cached as the origin's ${own.status}`;
  return own.stale ? "Stale, and still held" : "Cached";
}

/**
 * @param {string} verdict
 * @param {Listing} listing
 * @param {Value | undefined} value
 */
function drawEntry(verdict, listing, value) {
  const own = listing.keys.find(row => !row.variant);
  const loaded = own ? [own] : listing.keys;
  const dates = loaded.flatMap(row => row.origin_date ? [Date.parse(row.origin_date)] : []);
  show(find("#verdict"), verdict);
  showList(find("#facts"), [
    ["Value", own && !own.status ? [bytes(own.size), value?.type].filter(Boolean).join(" · ") : ""],
    ["Source", loaded.length ? sourceOf(loaded[0]) : ""],
    ["Reply", dates.length ? `${own ? "" : "The oldest is "}${exactTime(Math.max(serverTime() - Math.min(...dates), 0) / 1000)} old` : ""],
    ["Expiry", own ? describeExpiry(own, exactTime) : ""],
    ["Variants", describeVariants(listing)],
  ]);
  const tags = [...new Set(listing.keys.flatMap(row => row.tags ?? []))];
  find("#tags").hidden = tags.length === 0;
  children(find("#tags span"), "button", tags.length).forEach((button, i) => {
    showLink(button, {text: tags[i], open: () => openKeys("tag", tags[i])});
  });
  show(find("#value-form"), value?.isHex ? "Not text, so shown in hex:" : "");
  show(find("#value"), value?.text ?? "");
  find("#remove-key").hidden = listing.keys.length === 0;
}

/** @param {Listed} row */
function sourceOf(row) {
  if (!row.origin_date && !row.status && !row.variant) return "Written by a client";
  const loader = latest?.loaders.find(l => row.key.startsWith(l.prefix)); // the longest prefix comes first
  return loader ? `Loaded by ${loader.name}` : "Loaded";
}

/**
 * @param {Listed} row
 * @param {(seconds: number) => string} format
 */
function describeExpiry(row, format) {
  if (!row.expires_at) return "Never";
  const left = (Date.parse(row.expires_at) - serverTime()) / 1000;
  return row.stale ? `Stale for ${format(Math.max(-left, 0))}` : `In ${format(Math.max(left, 0))}`;
}

/** @param {Listing} listing */
function describeVariants(listing) {
  const variants = listing.keys.filter(row => row.variant);
  if (variants.length === 0) return "";
  const stale = variants.filter(row => row.stale).length;
  return `${listing.cursor ? "At least " : ""}${variants.length}, of ${bytes(sizeOf(variants))}` +
    `${stale ? `, ${stale} stale` : ""}. Each is for one set of request headers, and is not shown.`;
}

find("#look-up form").addEventListener("submit", event => {
  event.preventDefault();
  openEntry(/** @type {HTMLInputElement} */ (find("#key")).value);
});
find("#remove-key").addEventListener("click", () => {
  if (shownEntry) void askToRemove("key", shownEntry.key);
});
