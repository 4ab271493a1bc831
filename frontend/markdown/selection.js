/**
 * An end of the selection, described so that it can be found again among new nodes.
 * @typedef {object} Bookmark
 * @property {number} block which child of the root holds it
 * @property {string} selected the selected text next to it
 * @property {number} position where `selected` starts in the block's text
 * @property {boolean} isEnd
 * @typedef {[Node, number]} Point
 */

const CONTEXT = 24;

/**
 * Run `change`, then put back each end of the selection whose node it replaced.
 * @template T
 * @param {Element} root
 * @param {() => T} change
 */
export function keepSelection(root, change) {
  const selection = root.firstChild ? getSelection() : null;
  const range = selection?.rangeCount ? selection.getRangeAt(0) : null;
  if (!selection || !range || range.collapsed || !range.intersectsNode(root)) return change();

  const before = ends(range);
  const backward = selection.anchorNode === before[1][0] && selection.anchorOffset === before[1][1];
  const bookmarks = before.map((point, index) => bookmark(root, range, point, index === 1));
  const result = change();
  const after = ends(range);
  const moved = after.map(([node, offset], index) =>
    node !== before[index][0] || offset !== before[index][1]
  );
  if (moved.includes(true)) {
    const [start, end] = after.map((point, index) => (moved[index] && find(root, bookmarks[index])) || point);
    const [anchor, focus] = backward ? [end, start] : [start, end];
    selection.setBaseAndExtent(...anchor, ...focus);
  }
  return result;
}

/** @param {Range} range @returns {Point[]} */
function ends(range) {
  return [[range.startContainer, range.startOffset], [range.endContainer, range.endOffset]];
}

/** @param {Element} root @param {Range} range @param {Point} point @param {boolean} isEnd @returns {Bookmark | null} */
function bookmark(root, range, point, isEnd) {
  const block = [...root.children].findIndex((child) => child.contains(point[0]));
  if (block < 0) return null;
  const leading = new Range();
  leading.setStart(root.children[block], 0);
  leading.setEnd(...point);
  const selected = isEnd ? range.toString().slice(-CONTEXT) : range.toString().slice(0, CONTEXT);
  return { block, selected, position: leading.toString().length - (isEnd ? selected.length : 0), isEnd };
}

/** @param {Element} root @param {Bookmark | null} mark @returns {Point | null} */
function find(root, mark) {
  const block = mark && root.children[mark.block];
  if (!mark || !block) return null;
  // Markup that turns into formatting moves the text towards the start.
  const found = block.textContent.lastIndexOf(mark.selected, mark.position);
  let offset = Math.max(0, (found < 0 ? mark.position : found) + (mark.isEnd ? mark.selected.length : 0));
  const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const { length } = /** @type {Text} */ (walker.currentNode);
    if (offset < length || (mark.isEnd && offset === length)) return [walker.currentNode, offset];
    offset -= length;
  }
  return [block, block.childNodes.length];
}
