import MarkdownIt from "markdown-it";
import cjkFriendly from "markdown-it-cjk-friendly";
import { carefulEmphasis } from "./emphasis.js";
import { isLiteralLine, literalSigns } from "./literal.js";
import { displayedLines, embeddedLines } from "./math-lines.js";
import { mathSpan } from "./math-syntax.js";
import { citation, findDefinitions } from "./references.js";
import { table } from "./table.js";

/** @import { StateBlock, Token } from "markdown-it" */
/** @import { References } from "./references.js" */

/** Counted in tokens: a list takes two for each level. */
const MAX_NESTING = 24;
/** Chinese puts no space after an address, so its punctuation has to end one. */
const ADDRESS_END = /[\s，。、；：！？（）「」【】]/;

const parser = new MarkdownIt({ linkify: true }).use(cjkFriendly).use(carefulEmphasis).disable("reference");
// `main.py` is a file, not a site in Paraguay.
parser.linkify.set({ fuzzyLink: false });
// A relative link would point into this site, with the reader's cookies.
parser.validateLink = (/** @type {string} */ url) => /^(?:https?:\/\/|mailto:)/i.test(url);
// An address is shown as it was written, not decoded.
parser.normalizeLinkText = (/** @type {string} */ url) => url;
parser.block.ruler.at("table", table, { alt: ["paragraph"] });
// Lines nested too deeply become text, where markdown-it would drop them.
parser.block.ruler.before("table", "too_deep", asParagraph((state) => Number(state.level >= MAX_NESTING)));
parser.block.ruler.after("fence", "math", asParagraph(displayedLines), { alt: ["paragraph", "blockquote"] });
parser.block.ruler.after(
  "math",
  "literal",
  asParagraph((state, line, end) => Number(isLiteralLine(state, line, end))),
);
parser.block.ruler.after("heading", "embedded_math", asParagraph(embeddedLines), { alt: ["paragraph"] });
parser.inline.ruler.before("escape", "math", mathSpan);
parser.inline.ruler.before("escape", "literal", literalSigns);
parser.inline.ruler.before("link", "citation", citation);

const matchAddress = parser.linkify.matchAtStart.bind(parser.linkify);
parser.linkify.matchAtStart = (/** @type {string} */ text) => matchAddress(text.split(ADDRESS_END, 1)[0]);

/**
 * Block tokens, with their inline content left unparsed. A fence that lacks its end has `meta.open`.
 * From `undecidedLine` on, a formula's end that is yet to come could join the blocks.
 * @param {string} source
 */
export function parseBlocks(source) {
  /** @type {Token[]} */
  const tokens = [];
  const env = { undecidedLine: Infinity };
  parser.block.parse(source, parser, env, tokens);
  for (const token of tokens) if (token.type === "fence") token.meta = { open: lacksClosingLine(token) };
  return { tokens, undecidedLine: env.undecidedLine };
}

/** @param {Token[]} tokens */
export function parseDefinitions(tokens) {
  return tokens.flatMap(({ type, content }) => type === "inline" ? findDefinitions(parser, content) : []);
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
 * A block rule that makes one paragraph of as many lines as `countLines` gives.
 * @param {typeof displayedLines} countLines
 * @returns {(...rule: Parameters<typeof displayedLines>) => boolean}
 */
function asParagraph(countLines) {
  return (state, start, end, silent) => {
    const count = countLines(state, start, end, silent);
    if (count && !silent) pushParagraph(state, start, start + count);
    return count > 0;
  };
}

/** @param {StateBlock} state @param {number} start @param {number} end */
function pushParagraph(state, start, end) {
  state.push("paragraph_open", "p", 1).map = [start, end];
  state.push("inline", "", 0).content = state.getLines(start, end, state.blkIndent, false).trim();
  state.push("paragraph_close", "p", -1);
  state.line = end;
}
