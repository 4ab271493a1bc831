import MarkdownIt from "markdown-it";
import cjkFriendly from "markdown-it-cjk-friendly";
import { mathLines, mathSpan } from "./math-syntax.js";

/** @import { StateBlock, Token } from "markdown-it" */
/** @typedef {Record<string, {href: string, title: string}>} References */

/** Counted in tokens: a list takes two for each level. */
const MAX_NESTING = 24;
/** Short rows are padded, so a little text could ask for a vast table. */
const MAX_MISSING_CELLS = 500;
/** Chinese puts no space after an address, so its punctuation has to end one. */
const ADDRESS_END = /[\s，。、；：！？（）「」【】]/;

const parser = new MarkdownIt({ linkify: true }).use(cjkFriendly);
// `main.py` is a file, not a site in Paraguay.
parser.linkify.set({ fuzzyLink: false });
// A relative link would point into this site, with the reader's cookies.
parser.validateLink = (/** @type {string} */ url) => /^(?:https?:\/\/|mailto:)/i.test(url);
parser.block.ruler.before("table", "limits", applyLimits);
parser.block.ruler.after("fence", "math", (state, start, end, silent) => {
  const count = mathLines(state, start, end, silent);
  if (count && !silent) pushParagraph(state, start, start + count);
  return count > 0;
}, { alt: ["paragraph", "blockquote"] });
parser.inline.ruler.before("escape", "math", mathSpan);

const matchAddress = parser.linkify.matchAtStart.bind(parser.linkify);
parser.linkify.matchAtStart = (/** @type {string} */ text) => matchAddress(text.split(ADDRESS_END, 1)[0]);

/**
 * Block tokens, with their inline content left unparsed. A fence that lacks its end has `meta.open`,
 * and a link definition has `meta.target`.
 * @param {string} source
 */
export function parseBlocks(source) {
  /** @type {Token[]} */
  const tokens = [];
  /** @type {References} */
  const references = Object.create(null);
  parser.block.parse(source, parser, { references }, tokens);
  for (const token of tokens) {
    if (token.type === "fence") token.meta = { open: lacksClosingLine(token) };
    else if (token.meta?.label) token.meta.target = references[String(token.meta.label)];
  }
  return tokens;
}

/** @param {string} source @param {References} references @returns {Token[]} */
export function parseInline(source, references) {
  return parser.parseInline(source, { references })[0].children ?? [];
}

/** @param {Token} fence */
function lacksClosingLine({ map, content }) {
  const [start, end] = map ?? [0, 0];
  return end - start < (content.match(/\n|[^\n]$/g)?.length ?? 0) + 2;
}

/**
 * Runs before every block. Lines nested too deeply become text, where markdown-it would drop them.
 * @param {StateBlock} state
 * @param {number} line
 */
function applyLimits(state, line) {
  state.env.tableCellBudget = MAX_MISSING_CELLS;
  if (state.level < MAX_NESTING) return false;
  pushParagraph(state, line, line + 1);
  return true;
}

/** @param {StateBlock} state @param {number} start @param {number} end */
function pushParagraph(state, start, end) {
  state.push("paragraph_open", "p", 1).map = [start, end];
  state.push("inline", "", 0).content = state.getLines(start, end, state.blkIndent, false).trim();
  state.push("paragraph_close", "p", -1);
  state.line = end;
}
