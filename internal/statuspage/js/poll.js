// Asking the server for its figures, and saying when they can't be had.

const POLL_MS = 1000;
const RESTART_NOTICE_MS = 300_000;

class Unauthorized extends Error {}

/** @type {Date | undefined} */
let refreshedAt;
/** @type {number | undefined} */
let restartNotice;

/**
 * @template T
 * @param {string} path
 * @returns {Promise<T>}
 */
async function getJSON(path) {
  const request = new AbortController();
  const timer = setTimeout(() => void explainOrAbort(request), TIMEOUT_MS);
  try {
    const reply = await ask(path, {signal: request.signal});
    if (reply.status === 401) throw new Unauthorized();
    return await readJSON(reply);
  } finally {
    clearTimeout(timer);
    request.abort(); // tells explainOrAbort that the request is over
  }
}

/**
 * A request also hangs while the browser shows its sign-in prompt. Aborting it would close the
 * prompt under the visitor's hands, and the next poll would open another. A request without
 * credentials brings up no prompt, and so tells that case from a server that doesn't answer.
 * @param {AbortController} request one that is overdue
 */
async function explainOrAbort(request) {
  const probe = await ask("stats", {credentials: "omit"}).catch(() => undefined);
  if (request.signal.aborted) return;
  if (probe?.status === 401) drawSignedOut();
  else request.abort(new Error("it did not answer in time"));
}

async function refresh() {
  // One after another: at once, each would bring up a sign-in prompt of its own.
  /** @type {Stats} */
  const stats = await getJSON("stats");
  if (latest && latest.started_at !== stats.started_at) drawRestart(stats);
  noteStats(stats);
  drawPlots(stats);
  /** @type {{keys: HotKey[]}} */
  const {keys} = await getJSON("stats/keys");

  drawDiagnosis(stats.diagnosis);
  drawSizing(stats);
  drawHotKeys(keys);
  drawLoaders(stats.loaders);
  drawTotals(stats);
  find("main").hidden = false;
  refreshedAt = new Date();
  drawState("Live", stats.diagnosis[0].level, "");
  void refreshPrefixesIfDue();
  await refreshEntry();
}

/** @param {Stats} stats */
function drawRestart(stats) {
  show(find("#restarted"), "The server has restarted, or another instance answers. " +
    `The figures count from ${new Date(stats.started_at).toLocaleTimeString()}.`);
  clearTimeout(restartNotice);
  restartNotice = setTimeout(() => show(find("#restarted"), ""), RESTART_NOTICE_MS);
  void refreshKeys();
}

/**
 * @param {string} state
 * @param {Finding["level"]} level
 * @param {string} trouble why the figures are not current, if they are not
 */
function drawState(state, level, trouble) {
  show(find("#state"), state);
  find("#state").dataset.level = level;
  find("main").classList.toggle("outdated", trouble !== "");
  find("#offline").hidden = trouble === "";
  find("#sign-in").hidden = true;
  const since = refreshedAt ? ` The figures below are from ${refreshedAt.toLocaleTimeString()}.` : "";
  show(find("#offline p"), trouble && trouble + since);
}

function drawSignedOut() {
  drawState("Signed out", "error", "The server no longer accepts the token.");
  find("#sign-in").hidden = false;
}

async function poll() {
  try {
    await refresh();
  } catch (error) {
    if (error instanceof Unauthorized) {
      drawSignedOut();
      return; // every further request would bring up the prompt again
    }
    drawState("Offline", "error", `No fresh figures from the server; still trying (${messageOf(error)}).`);
  }
  setTimeout(() => void poll(), POLL_MS);
}

find("#sign-in").addEventListener("click", () => location.reload());
void poll();
