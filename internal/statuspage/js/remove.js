// Removing a key, a tag or a prefix, after saying what will go.
/* exported askToRemove */

const MOST_COUNTED = 10_000, EXAMPLES = 5;

/** @typedef {{by: "key" | "prefix" | "tag", text: string}} Removal */

const SELECTED = {key: "the key", prefix: "all keys that begin with", tag: "all keys with the tag"};

const dialog = /** @type {HTMLDialogElement} */ (find("dialog"));

/** @type {Removal | undefined} what the dialog is about */
let toRemove;

/**
 * @param {Removal["by"]} by
 * @param {string} text
 */
async function askToRemove(by, text) {
  const mine = {by, text};
  toRemove = mine;
  find("dialog h2 span").textContent = `Remove ${SELECTED[by]}`;
  find("dialog h2 code").textContent = text;
  drawDialog("Counting…", "Cancel");
  dialog.showModal();
  try {
    const listing = await list({[by]: text, limit: String(MOST_COUNTED)});
    if (mine === toRemove) drawWhatGoes(listing, by);
  } catch (error) {
    if (mine === toRemove) drawDialog(`The count failed, and nothing was removed: ${messageOf(error)}`, "Close");
  }
}

/**
 * @param {string} text
 * @param {string} wayOut
 */
function drawDialog(text, wayOut) {
  show(find("dialog p"), text);
  show(find("dialog pre"), "");
  show(find("#cancel"), wayOut);
  find("#confirm").hidden = true;
}

/**
 * @param {Listing} listing
 * @param {Removal["by"]} by
 */
function drawWhatGoes({keys: rows, cursor}, by) {
  if (rows.length === 0) {
    drawDialog("There is nothing to remove.", "Close");
    return;
  }
  const variants = rows.filter(row => row.variant).length, stale = rows.filter(row => row.stale).length;
  const written = rows.filter(row => !row.origin_date && !row.status && !row.variant).length;
  drawDialog([
    `${cursor ? "More than " : ""}${entries(rows.length)} will go${latest?.fleet ? " from the whole fleet" : ""}, ` +
      `with ${cursor ? "over " : ""}${bytes(sizeOf(rows))} of values.`,
    variants && `Variants among them: ${exact(variants)}.`,
    stale && `Stale, and held in case the origin fails: ${exact(stale)}.`,
    written && `Written by clients, and not loaded: ${exact(written)}.`,
  ].filter(Boolean).join(" "), "Cancel");
  const keys = by === "key" ? [] : [...new Set(rows.map(row => row.key))];
  show(find("dialog pre"), keys.slice(0, EXAMPLES).join("\n") + (keys.length > EXAMPLES ? "\n…" : ""));
  find("#confirm").hidden = false;
}

/** @param {number} n */
function entries(n) {
  return `${exact(n)} ${n === 1 ? "entry" : "entries"}`;
}

/**
 * A key goes in a body, since a browser or a proxy may rewrite a path.
 * @param {Removal} removal
 * @returns {Promise<{deleted: number}>}
 */
function remove({by, text}) {
  if (by === "key") return askFor("batch/delete", {}, {method: "POST", body: JSON.stringify({keys: [text]})});
  return askFor("keys", {[by]: text}, {method: "DELETE"});
}

/** @param {Removal} removal */
async function removeAndReport(removal) {
  drawDialog("Removing…", "Close");
  const outcome = await remove(removal).then(
    ({deleted}) => removal.by === "key" ? "Removed." : `Removed ${entries(deleted)}.`,
    error => `The removal failed: ${messageOf(error)}`);
  if (removal === toRemove) drawDialog(outcome, "Close");
  await Promise.all([refreshKeys(), refreshEntry(), refreshPrefixes()]);
}

find("#cancel").addEventListener("click", () => dialog.close());
find("#confirm").addEventListener("click", () => {
  find("#cancel").focus();
  if (toRemove) void removeAndReport(toRemove);
});
