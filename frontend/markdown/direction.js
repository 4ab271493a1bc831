/** Chooses a text's direction by its words. `dir="auto"` goes by the first letter, which is often a Latin name. */
import { create, element, text } from "./patch.js";

/** @import { VNode } from "./patch.js" */

const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
/** A name such as "Visual Studio Code" counts once, and so do two Chinese characters. */
const WORD =
  /[A-Z][A-Za-z]*(?: [A-Z][A-Za-z]*)*|\p{sc=Han}{1,2}|\p{L}(?:(?!\p{sc=Han})[\p{L}\p{M}\u200c])*/gu;
const NOT_WORDS = /https?:\/\/\S+|`[^`\n]*`/g;
/** Below half, since right-to-left text borrows Latin words more often than the reverse. */
const LEAST_SHARE = 0.4;
const LEAST_SHARE_IF_AT_BOTH_ENDS = 0.25;
/** Fewer Latin words than this, in a right-to-left list or table, are a name and keep their place in it. */
const SENTENCE_WORDS = 4;
const BLOCK = /^(?:p|h\d|ul|ol|li|blockquote|td|th)$/;

/** @param {string} content @param {string} [surrounding] the direction of the text around it */
function directionOf(content, surrounding = "ltr") {
  const words = content.replace(NOT_WORDS, " ").match(WORD)?.map((word) => RIGHT_TO_LEFT.test(word)) ?? [];
  if (!words.length || (surrounding === "rtl" && (words.length < SENTENCE_WORDS || words.includes(true)))) {
    return surrounding;
  }
  const least = words[0] && words.at(-1) ? LEAST_SHARE_IF_AT_BOTH_ENDS : LEAST_SHARE;
  return words.filter(Boolean).length >= words.length * least ? "rtl" : "ltr";
}

/** Give an outermost block its direction, and likewise the parts of it that differ. @param {VNode} block */
export function setDirection(block) {
  const content = wording(block);
  if (!RIGHT_TO_LEFT.test(content)) return;
  block.attributes.dir = directionOf(content);
  setInnerDirections(block, block.attributes.dir);
}

/** @param {VNode} parent @param {string} surrounding */
function setInnerDirections(parent, surrounding) {
  for (const node of parent.children) {
    const own = BLOCK.test(node.tag) ? directionOf(wording(node), surrounding) : surrounding;
    if (own !== surrounding) node.attributes.dir = own;
    setInnerDirections(node, own);
  }
}

/** Without code and formulas, which run left to right in any language. @param {VNode} node @returns {string} */
function wording(node) {
  if (node.attributes.dir === "ltr") return "";
  return node.children.reduce((content, child) => `${content} ${wording(child)}`, node.text);
}

/** Show text that is not Markdown, each line in its own direction. @param {HTMLElement} target @param {string} content */
export function showPlainText(target, content) {
  const isMixed = RIGHT_TO_LEFT.test(content);
  target.dir = isMixed ? directionOf(content) : "auto";
  if (!isMixed) return target.replaceChildren(content);
  /** @type {VNode[]} */
  const runs = [];
  for (const line of content.split(/(?<=\n)/)) {
    const last = runs.at(-1);
    const dir = RIGHT_TO_LEFT.test(line)
      ? directionOf(line)
      : /\p{L}/u.test(line)
      ? "ltr"
      : last?.attributes.dir ?? target.dir;
    if (last?.attributes.dir === dir) last.children[0].text += line;
    else runs.push(element("div", { dir }, [text(line)]));
  }
  target.replaceChildren(...runs.map(create));
}
