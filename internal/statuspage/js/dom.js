// Writing to the page. Keys, values and the origin's words reach it only as text nodes,
// never as markup.
/* exported find, fromTemplate, children, show, showSentence, showList, showLink, showTable */

/** @typedef {{text: string, open: () => void}} Link */

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
function find(selector, within = document) {
  const element = /** @type {HTMLElement | null} */ (within.querySelector(selector));
  if (!element) throw new Error(`the page has no ${selector}`);
  return element;
}

/** @param {string} selector */
function fromTemplate(selector) {
  return /** @type {HTMLTemplateElement} */ (find(selector)).content.cloneNode(true);
}

/**
 * Leaves an unchanged text alone, so that a selection in it survives a refresh.
 * @param {Element} element
 * @param {string} text
 */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Shows a text, or hides the element if there is none.
 * @param {HTMLElement} element
 * @param {string} text
 */
function show(element, text) {
  element.hidden = !text;
  setText(element, text);
}

/**
 * Gives parent exactly n children, and returns them. It keeps those that it has.
 * @param {Element} parent
 * @param {string} tag
 * @param {number} n
 */
function children(parent, tag, n) {
  while (parent.children.length > n) parent.lastElementChild?.remove();
  while (parent.children.length < n) parent.append(document.createElement(tag));
  return /** @type {HTMLElement[]} */ ([...parent.children]);
}

/**
 * Shows a sentence, with the settings in it set as code.
 * @param {Element} element
 * @param {string} text
 */
function showSentence(element, text) {
  if (element.textContent === text) return;
  element.replaceChildren(...text.split(/(NEXCACHED_\w+(?:=\w+)?)/).map((part, i) => {
    if (i % 2 === 0) return part;
    const code = document.createElement("code");
    code.textContent = part;
    return code;
  }));
}

/**
 * Fills a description list, less the rows that have no text.
 * @param {Element} list
 * @param {[name: string, text: string][]} rows
 */
function showList(list, rows) {
  const shown = rows.filter(([, text]) => text);
  children(list, "div", shown.length).forEach((row, i) => {
    if (!row.firstChild) row.append(document.createElement("dt"), document.createElement("dd"));
    setText(find("dt", row), shown[i][0]);
    setText(find("dd", row), shown[i][1]);
  });
}

/**
 * @param {HTMLElement} button
 * @param {Link} link
 */
function showLink(button, link) {
  button.className = "link";
  button.onclick = link.open;
  setText(button, link.text);
}

/**
 * Fills a section's table, or shows its note for when there are no rows.
 * @param {Element} section
 * @param {[Link, ...string[]][]} rows
 */
function showTable(section, rows) {
  find(".scroll", section).hidden = rows.length === 0;
  find(".none", section).hidden = rows.length > 0;
  children(find("tbody", section), "tr", rows.length).forEach((row, i) => {
    const [link, ...texts] = rows[i];
    const [first, ...others] = children(row, "td", rows[i].length);
    showLink(children(first, "button", 1)[0], link);
    others.forEach((cell, j) => setText(cell, texts[j]));
  });
}
