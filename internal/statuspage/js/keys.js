// The keys of a prefix or a tag, page by page.
/* exported list, sizeOf, openKeys, refreshKeys */

const KEYS_PER_PAGE = 50;

/**
 * Lists all that is held, also what a reader would not get.
 * @param {Record<string, string>} query
 * @returns {Promise<Listing>}
 */
function list(query) {
  return askFor("keys", {...query, stale: "true", variants: "true"});
}

/** @param {Listed[]} rows */
function sizeOf(rows) {
  return rows.reduce((sum, row) => sum + row.size, 0);
}

/**
 * @typedef {object} KeysPage
 * @property {"prefix" | "tag"} by
 * @property {string} text
 * @property {string} [cursor] where it starts
 * @property {string} [next] where the next one does
 * @property {KeysPage} [previous]
 */

/** @type {KeysPage | undefined} */
let shownKeys;

/**
 * @param {KeysPage["by"]} by
 * @param {string} text
 */
function openKeys(by, text) {
  /** @type {HTMLSelectElement} */ (find("#keys select")).value = by;
  /** @type {HTMLInputElement} */ (find("#keys input")).value = text;
  void turnTo({by, text});
}

/** Goes back to the first page, whose cursor is valid whatever has happened. */
async function refreshKeys() {
  if (shownKeys) await turnTo({by: shownKeys.by, text: shownKeys.text});
}

/** @param {KeysPage} page */
async function turnTo(page) {
  shownKeys = page;
  try {
    const listing = await list({[page.by]: page.text, limit: String(KEYS_PER_PAGE), ...page.cursor ? {cursor: page.cursor} : {}});
    page.next = listing.cursor;
    drawKeys(page, listing.keys, "The cache holds no such key.");
  } catch (error) {
    page.next = undefined;
    drawKeys(page, [], `The listing failed: ${messageOf(error)}`);
  }
}

/**
 * @param {KeysPage} page
 * @param {Listed[]} rows
 * @param {string} ifNone
 */
function drawKeys(page, rows, ifNone) {
  if (page !== shownKeys) return;
  find("#keys .none").textContent = ifNone;
  showTable(find("#keys"), rows.toSorted((a, b) => a.key.localeCompare(b.key, "en", {numeric: true})).map(row => [
    keyLink(row.key),
    row.variant ? "Variant" : row.origin_date ? "Loaded" : "Written",
    bytes(row.size),
    describeExpiry(row, age),
  ]));
  find("#keys .scroll").scrollTop = 0;
  find("#keys .actions").hidden = rows.length === 0 && !page.previous;
  find("#keys .actions small").textContent = `As of ${new Date().toLocaleTimeString()}`;
  find("#keys-title").textContent = page.next || page.previous ? "Keys, sorted only within a page" : "Keys";
  find("#previous-keys").toggleAttribute("disabled", !page.previous);
  find("#next-keys").toggleAttribute("disabled", !page.next);
  show(find("#remove-keys"), page.text && `Remove this ${page.by}…`);
}

find("#keys form").addEventListener("submit", event => {
  event.preventDefault();
  const by = /** @type {HTMLSelectElement} */ (find("#keys select")).value === "tag" ? "tag" : "prefix";
  openKeys(by, /** @type {HTMLInputElement} */ (find("#keys input")).value);
});
find("#previous-keys").addEventListener("click", () => {
  if (shownKeys?.previous) void turnTo(shownKeys.previous);
});
find("#next-keys").addEventListener("click", () => {
  if (shownKeys?.next) void turnTo({by: shownKeys.by, text: shownKeys.text, cursor: shownKeys.next, previous: shownKeys});
});
find("#remove-keys").addEventListener("click", () => {
  if (shownKeys) void askToRemove(shownKeys.by, shownKeys.text);
});
