/** Marks the words that a search found, inside their turn, and scrolls to them. */

import { create, find } from "./dom.js";

/** @import { TurnView } from "./turn.js" */

/** In the fragment, which no server logs. @param {string} words */
export function matchFragment(words) {
  return `#${new URLSearchParams({ match: words })}`;
}

export function linkedMatch() {
  return new URLSearchParams(location.hash.slice(1)).get("match") ?? "";
}

/** @param {TurnView} view @param {string} words as they are stored, which may be Markdown */
export async function showMatch(view, words) {
  for (const mark of document.querySelectorAll("mark.match")) mark.replaceWith(...mark.childNodes);
  view.element.scrollIntoView();
  // A running reply is drawn again as it grows.
  if (!words || view.isStreaming) return;
  await view.answer.finish();
  const isInQuestion = view.turn.prompt.includes(words);
  if (isInQuestion) find(".unfold", view.question).click();
  const root = isInQuestion ? view.question : view.find("[data-answer]");
  const found = mark(root, exactly(words)) ?? holderOfSource(root, words) ?? mark(root, loosely(words));
  found?.closest("details")?.setAttribute("open", "");
  found?.scrollIntoView({ block: "center" });
}

/** @param {string} words */
function exactly(words) {
  return new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s*"));
}

/** Without the punctuation, which may have been markup. @param {string} words */
function loosely(words) {
  return new RegExp(words.match(/[\p{L}\p{N}]+/gu)?.join("[^\\p{L}\\p{N}]*") ?? "(?!)", "u");
}

/** A formula or a link whose source has the words. @param {Element} root @param {string} words */
function holderOfSource(root, words) {
  const source = [...root.querySelectorAll("annotation, a[href]")]
    .find((each) => (each.getAttribute("href") ?? each.textContent)?.includes(words));
  const holder = source?.closest(".katex, a");
  return holder && wrap(holder);
}

/** The words can span elements, as in highlighted code. @param {Element} root @param {RegExp} pattern */
function mark(root, pattern) {
  const nodes = textNodesOf(root);
  const match = pattern.exec(nodes.map((node) => node.data).join(""));
  if (!match) return;
  const marks = [];
  let start = match.index;
  for (const node of nodes) {
    const [from, to] = [Math.max(start, 0), Math.min(start + match[0].length, node.length)];
    start -= node.length;
    if (from >= to) continue;
    node.splitText(to);
    marks.push(wrap(node.splitText(from)));
  }
  return marks[0];
}

/** @param {Element} root */
function textNodesOf(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(/** @type {Text} */ (walker.currentNode));
  return nodes.filter((node) => !node.parentElement?.closest(".katex, .visually-hidden, button, form"));
}

/** @param {Element | Text} node */
function wrap(node) {
  const mark = Object.assign(create("mark"), { className: "match" });
  node.replaceWith(mark);
  mark.append(node);
  return mark;
}
