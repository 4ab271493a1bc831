/**
 * Brings the DOM in line with a tree of plain objects, touching only what differs. Text only ever
 * goes into text nodes and attributes, so there is no HTML to sanitise.
 *
 * @typedef {object} VNode
 * @property {string} tag empty for text
 * @property {string} text
 * @property {Record<string, string>} attributes
 * @property {VNode[]} children
 * @property {(element: HTMLElement, isNew: boolean) => void} [fill] takes charge of the element's content
 * @property {HTMLElement | Text} [dom] set by `patch`
 */

/** @param {string} tag @param {VNode["attributes"]} [attributes] @param {VNode[]} [children] @returns {VNode} */
export function element(tag, attributes = {}, children = []) {
  return { tag, text: "", attributes, children };
}

/** @param {string} content @returns {VNode} */
export function text(content) {
  return { tag: "", text: content, attributes: {}, children: [] };
}

/**
 * @param {{append(node: Node): void}} parent
 * @param {VNode[]} shown from an earlier patch; its nodes come last in `parent` if `wanted` is longer
 * @param {VNode[]} wanted
 */
export function patch(parent, shown, wanted) {
  wanted.forEach((node, index) => {
    const old = shown[index];
    if (!old) parent.append(create(node));
    else if (old.tag === node.tag && sameAttributes(old.attributes, node.attributes)) update(old, node);
    else old.dom?.replaceWith(create(node));
  });
  for (let index = wanted.length; index < shown.length; index++) shown[index].dom?.remove();
}

/** @param {VNode} node */
export function create(node) {
  if (!node.tag) return node.dom = document.createTextNode(node.text);
  const dom = node.dom = document.createElement(node.tag);
  for (const name in node.attributes) dom.setAttribute(name, node.attributes[name]);
  for (const child of node.children) dom.append(create(child));
  node.fill?.(dom, true);
  return dom;
}

/** @param {VNode} old @param {VNode} node */
function update(old, node) {
  const dom = node.dom = old.dom;
  if (!node.tag) {
    if (old.text !== node.text) editText(/** @type {Text} */ (dom), old.text, node.text);
  } else if (node.fill) node.fill(/** @type {HTMLElement} */ (dom), false);
  else patch(/** @type {HTMLElement} */ (dom), old.children, node.children);
}

/** Leaves the common start alone, and with it any selection there. @param {Text} dom @param {string} old @param {string} wanted */
function editText(dom, old, wanted) {
  let same = wanted.startsWith(old) ? old.length : 0;
  while (same < old.length && old[same] === wanted[same]) same++;
  dom.replaceData(same, old.length - same, wanted.slice(same));
}

/** @param {VNode["attributes"]} a @param {VNode["attributes"]} b */
function sameAttributes(a, b) {
  for (const name in a) if (a[name] !== b[name]) return false;
  for (const name in b) if (!(name in a)) return false;
  return true;
}
