/** Turns markdown-it's tokens into the tree that `patch` shows. */
import { codeBlock } from "./code.js";
import { setDirection } from "./direction.js";
import { labels } from "./labels.js";
import { formula } from "./math.js";
import { formulaAt } from "./math-syntax.js";
import { parseInline } from "./parser.js";
import { element, text } from "./patch.js";
import { withMarkupClosed } from "./unfinished.js";

/** @import { Token } from "markdown-it" */
/** @import { VNode } from "./patch.js" */
/**
 * @typedef {object} Context
 * @property {import("./references.js").References} references
 * @property {number[]} headings the levels of the enclosing headings; updated as more are met
 * @property {boolean} unfinished the last block is still being written
 * @property {import("./view.js").Track} track
 */

const MAX_INLINE_DEPTH = 8;
const SENTENCE_LENGTH = 30;
/** A longer number would be cut off in a list's margin. */
const MARGIN_DIGITS = 3;
const TASK_BOX = /^\[([ xX])\] /;

/** @param {Token[]} tokens @param {Context} context */
export function buildTree(tokens, context) {
  const root = element("div");
  const path = [root];
  const growing = context.unfinished ? tokens.findLast((token) => token.nesting === 0) : null;
  tokens.forEach((token, index) => {
    const parent = path[path.length - 1];
    if (token.nesting > 0) {
      const node = container(token, tokens[index + 1], context);
      if (node.tag === "li" && token.info) keepNumber(node, token.info, parent);
      parent.children.push(node.tag === "table" ? scrollable(node) : node);
      path.push(node);
    } else if (token.nesting < 0) path.pop();
    else if (token.type === "inline") {
      const source = token === growing && parent.tag !== "td"
        ? withMarkupClosed(token.content)
        : token.content;
      const startsItem = tokens[index - 2]?.type === "list_item_open";
      addInline(parent, startsItem ? moveTaskBox(source, path[path.length - 2]) : source, context);
    } else if (token.type === "hr") parent.children.push(element("hr"));
    else if (token.type === "fence" || token.type === "code_block") {
      const open = token === growing && token.meta?.open !== false;
      const isFormula = !open && /^\s*math\s*$/i.test(token.info) && token.content.trim();
      parent.children.push(
        isFormula ? fencedFormula(token, context) : codeBlock(token.content, token.info, open, context.track),
      );
    }
  });
  root.children.forEach(setDirection);
  return root.children;
}

/** @param {Token} token @param {Token} next @param {Context} context */
function container(token, next, context) {
  // Only outermost blocks: `dir="auto"` ignores the text of children that have a `dir` of their own.
  const node = element(token.tag, token.level === 0 ? { dir: "auto" } : {});
  for (const [name, value] of token.attrs ?? []) node.attributes[name] = String(value);
  // `+` and `-` may be the signs of a sum, or of pros and cons.
  if (token.type === "bullet_list_open" && token.markup === "+") node.attributes["data-plus"] = "";
  // On a phone the table should scroll, not squeeze a sentence to a word a line.
  if (token.type === "td_open" && next.content.length > SENTENCE_LENGTH) node.attributes["data-long"] = "";
  // A screen reader would announce an empty heading, or an empty header for each of its cells.
  if (token.type === "th_open" && !next.content) node.tag = "td";
  if (token.type === "heading_open") {
    node.attributes.class = `heading-${token.tag[1]}`;
    node.tag = next.content ? outlineTag(Number(token.tag[1]), context.headings) : "p";
  }
  return node;
}

/**
 * Headings start below the page's own and skip no level, whichever the model chose.
 * @param {number} level
 * @param {number[]} enclosing
 */
function outlineTag(level, enclosing) {
  while (enclosing.length && enclosing[enclosing.length - 1] >= level) enclosing.pop();
  enclosing.push(level);
  return `h${Math.min(enclosing.length + 1, 6)}`;
}

/**
 * An item shows the number that was written, unless the list so far repeats one number, as in `1. 1. 1.`
 * @param {VNode} item
 * @param {string} number
 * @param {VNode} list
 */
function keepNumber(item, number, list) {
  const repeats = Number(number) === Number(list.attributes.start ?? 1);
  if (!repeats || list.children.at(-1)?.attributes.value) item.attributes.value = number;
  if (number.length > MARGIN_DIGITS) item.attributes["data-long-number"] = "";
}

/** @param {Token} fence @param {Context} context */
function fencedFormula(fence, context) {
  const content = fence.content.trim();
  const delimited = formulaAt(content, 0);
  const tex = delimited?.end === content.length ? delimited.tex : content;
  return element("p", {}, [formula(tex, tex === content ? `$$\n${tex}\n$$` : content, true, context.track)]);
}

/** @param {VNode} table */
function scrollable(table) {
  table.attributes = {};
  return element("div", { class: "table-scroll", dir: "auto", tabindex: "0" }, [table]);
}

/** Make a leading `[ ]` or `[x]` the item's marker. @param {string} source @param {VNode} item */
function moveTaskBox(source, item) {
  const box = TASK_BOX.exec(source);
  if (box) item.attributes["data-task"] = box[1] === " " ? "open" : "done";
  return source.slice(box?.[0].length);
}

/** @param {VNode} block @param {string} source @param {Context} context */
function addInline(block, source, context) {
  const path = [block];
  const isCell = block.tag === "td" || block.tag === "th";
  const tokens = parseInline(source, context.references);
  tokens.forEach((token, index) => {
    const parent = path[path.length - 1];
    if (token.nesting < 0) path.pop();
    else if (token.nesting > 0 && path.length > MAX_INLINE_DEPTH) path.push(parent);
    else if (token.nesting > 0) {
      const node = token.type === "link_open" ? link(token, "href") : element(token.tag);
      if (tokens[index + 1].type === "link_close") addText(node, node.attributes.href ?? "");
      parent.children.push(node);
      path.push(node);
    } else if (token.type === "softbreak" || token.type === "hardbreak") {
      if (![tokens[index - 1]?.type, tokens[index + 1]?.type].includes("math_display")) addText(parent, "\n");
    } else if (token.type === "text") {
      // `<br>` is the only way to break a line in a cell, and models use it freely.
      addText(parent, isCell ? token.content.replace(/<br ?\/?>/gi, "\n") : token.content);
    } else parent.children.push(leaf(token, path.some(({ tag }) => tag === "a"), context));
  });
}

/** @param {VNode} parent @param {string} content */
function addText(parent, content) {
  const last = parent.children.at(-1);
  if (last && !last.tag) last.text += content;
  else if (content) parent.children.push(text(content));
}

/** @param {Token} token @param {boolean} inLink @param {Context} context */
function leaf(token, inLink, context) {
  if (token.type === "code_inline") return element("code", { dir: "ltr" }, [text(token.content)]);
  if (token.type !== "image") {
    return formula(token.content, token.markup, token.type === "math_display", context.track);
  }
  // Loading an image would send its address, which can carry the chat's text, to a host of the model's choice.
  const node = inLink ? element("span") : link(token, "src");
  addText(node, token.content ? `${labels.image}: ${token.content}` : labels.image);
  return node;
}

/** @param {Token} token @param {string} addressAttribute */
function link(token, addressAttribute) {
  const href = String(token.attrGet(addressAttribute) ?? "");
  if (!href) return element("span");
  const title = token.attrGet("title");
  return element("a", {
    href,
    target: "_blank",
    rel: "noopener noreferrer",
    ...title && { title: `${title}` },
  });
}
