// What each loader was asked, what it was spared, and how long it takes.
/* exported drawLoaders */

/** @param {Loader[]} loaders */
function drawLoaders(loaders) {
  find("#loaders .none").hidden = loaders.length > 0;
  children(find("#loader-list"), "article", loaders.length).forEach((card, i) => {
    if (!card.firstChild) card.append(fromTemplate("#loader"));
    drawLoader(card, loaders[i]);
  });
}

/**
 * @param {HTMLElement} card
 * @param {Loader} loader
 */
function drawLoader(card, loader) {
  show(find("h3", card), loader.name);
  showLink(find("button", card), {text: loader.prefix || "(any key)", open: () => browseLoader(loader)});
  showList(find("dl", card), [
    ["Hits", count(loader.hits)],
    ["Misses", count(loader.misses)],
    ["Hit ratio", hitRatio(loader)],
    ["Calls", count(loader.loads)],
    ["Calls spared", count(loader.spared_calls)],
    ["Wait spared", loader.spared_seconds ? duration(loader.spared_seconds) : "–"],
  ]);
  show(find(".outcomes", card), Object.entries(loader.outcomes)
    .sort(([a, m], [b, n]) => n - m || a.localeCompare(b))
    .map(([outcome, n]) => `${outcome}\u00a0${count(n)}`)
    .join(" · "));
  const failedAt = loader.last_error_at && new Date(loader.last_error_at).toLocaleString();
  show(find(".error", card), failedAt ? `Last error, ${failedAt}: ${loader.last_error}` : "");
  drawLatency(find("figure", card), loader);
}

/** @param {Loader} loader */
function browseLoader(loader) {
  openPrefix(loader.prefix);
  find("#keys").scrollIntoView({block: "nearest"});
}

/**
 * @param {HTMLElement} figure
 * @param {Loader} loader
 */
function drawLatency(figure, loader) {
  figure.hidden = loader.loads === 0;
  const most = Math.max(1, ...loader.latency.map(bucket => bucket.calls));
  children(find(".bars", figure), "span", loader.latency.length).forEach((bar, i) => {
    const {calls, up_to_seconds: bound} = loader.latency[i];
    bar.style.height = calls ? `max(2px, ${100 * calls / most}%)` : "0";
    bar.title = `${exact(calls)} took ${upTo(loader.latency, i)}`;
    bar.dataset.label = bound && Number.isInteger(Math.log10(bound)) ? duration(bound) : "";
  });
  show(find("figcaption", figure), `Half of the calls took ${quantile(loader, 0.5)}, and 99% ${quantile(loader, 0.99)}`);
}

/**
 * @param {Bucket[]} buckets
 * @param {number} i
 */
function upTo(buckets, i) {
  const bound = buckets[i].up_to_seconds;
  return bound ? `up to ${duration(bound)}` : `over ${duration(buckets[i - 1].up_to_seconds ?? 0)}`;
}

/**
 * @param {Loader} loader
 * @param {number} share
 */
function quantile({latency, loads}, share) {
  let calls = 0;
  for (const [i, bucket] of latency.entries()) {
    calls += bucket.calls;
    if (calls >= share * loads) return upTo(latency, i);
  }
  return "";
}
