/**
 * Divides growing Markdown into settled blocks, which no later text can change, and the open ones after them.
 *
 * The parser never sees more than one window of text, which bounds the work of a paint. A block that fills
 * a window is cut, at a place that depends on its text alone: how the text arrived makes no difference.
 */
import { parseBlocks, parseDefinitions } from "./parser.js";
import { withoutHalfLine } from "./unfinished.js";

/** @import { Token } from "markdown-it" */
/** @import { References } from "./references.js" */

const WINDOW_CHARACTERS = 16_000;
/** Each of these can become an element, so text that is dense with them gets a shorter window. */
const MARKS = /[\n|>[@]|[*_`$]+|:\/\//g;
const WINDOW_MARKS = 1_200;

export class Splitter {
  /** The link definitions among the settled blocks. @type {References} */
  references = Object.create(null);
  referenceCount = 0;
  #text = "";
  #afterCarriageReturn = false;
  /** After a cut, the markup at the start of `#text` that reopens the block. @type {string | null} */
  #reopening = null;
  /** After a cut in a fence, its code so far. */
  #carriedCode = "";

  /** @param {string} text */
  append(text) {
    const fresh = this.#afterCarriageReturn ? text.replace(/^\n/, "") : text;
    this.#afterCarriageReturn = text.endsWith("\r");
    this.#text += fresh.replace(/\r\n?/g, "\n").replaceAll("\0", "\ufffd");
  }

  /**
   * @param {boolean} final no more text will come
   * @returns {{settled: Token[], open: Token[], more: boolean}} `open` is complete only once `more` is false
   */
  next(final) {
    const window = firstWindow(this.#text);
    const more = window.length < this.#text.length;
    const { tokens, undecidedLine } = this.#parse(more || final ? window : withoutHalfLine(window));
    if (final && !more) return { settled: this.#settle(tokens, window.length), open: [], more };

    const lines = lineStarts(window);
    const boundary = lastFinalBoundary(tokens, lines.length - 1, undecidedLine);
    if (boundary > 0) {
      const settled = this.#settle(tokens.slice(0, boundary), lines[firstLine(tokens[boundary])]);
      return { settled, open: tokens.slice(boundary), more };
    }
    return { settled: more ? this.#cut(window, tokens, lines) : [], open: tokens, more };
  }

  /** @param {string} source */
  #parse(source) {
    const { tokens, undecidedLine } = parseBlocks(source);
    if (tokens.length && this.#reopening !== null) {
      if (tokens[0].type === "fence") tokens[0].content = this.#carriedCode + tokens[0].content;
      else tokens[0].attrSet("class", "continued");
    }
    return { tokens, undecidedLine };
  }

  /** @param {Token[]} tokens @param {number} end @param {string | null} [reopening] */
  #settle(tokens, end, reopening = null) {
    this.#text = (reopening ?? "") + this.#text.slice(end);
    this.#reopening = reopening;
    this.#carriedCode = "";
    for (const [label, target] of parseDefinitions(tokens)) {
      if (label in this.references) continue;
      this.references[label] = target;
      this.referenceCount++;
    }
    return tokens;
  }

  /** @param {string} window @param {Token[]} tokens @param {number[]} lines @returns {Token[]} */
  #cut(window, tokens, lines) {
    const skipped = this.#reopening?.length ?? 0;
    const part = lastOutermostPart(tokens.filter((token) => lines[firstLine(token)] > skipped));
    const end = part ? lines[firstLine(part)] : lastBreak(window);
    const head = this.#parse(window.slice(0, end)).tokens;
    if (part?.level === 0) return this.#settle(head, end);

    const markup = reopeningMarkup(window, lines, head, part);
    const reopening = markup.length < window.length / 2 ? markup : "";
    const isFence = head[0]?.type === "fence";
    if (!isFence || !reopening) return this.#settle(head, end, isFence ? null : reopening);
    this.#settle([], end, reopening);
    this.#carriedCode = head[0].content;
    return [];
  }
}

/** @param {Token} token */
function firstLine(token) {
  return token.map?.[0] ?? -1;
}

/** @param {string} text */
function firstWindow(text) {
  const window = text.slice(0, WINDOW_CHARACTERS);
  MARKS.lastIndex = 0;
  for (let count = 0; count < WINDOW_MARKS; count++) if (!MARKS.test(window)) return window;
  return window.slice(0, MARKS.lastIndex);
}

/** @param {string} text */
function lineStarts(text) {
  const starts = [0];
  for (let end = text.indexOf("\n"); end >= 0; end = text.indexOf("\n", end + 1)) starts.push(end + 1);
  return starts;
}

/**
 * A block is known to start once two of its lines are complete, as the second can make the first a table's
 * head.
 * @param {Token[]} tokens
 * @param {number} completeLines
 * @param {number} undecidedLine
 */
function lastFinalBoundary(tokens, completeLines, undecidedLine) {
  const lastLine = Math.min(completeLines - 2, undecidedLine);
  return tokens.findLastIndex((token) => token.level === 0 && token.map && firstLine(token) <= lastLine);
}

/** The best token to cut before: a block, an item or a row. @param {Token[]} tokens */
function lastOutermostPart(tokens) {
  const parts = tokens.filter(({ type }) => type !== "inline" && type !== "tbody_open");
  const level = parts.reduce((lowest, token) => Math.min(lowest, token.level), Infinity);
  return parts.findLast((token) => token.level === level);
}

/** The end of the last line, sentence, word or character in the second half. @param {string} window */
function lastBreak(window) {
  const ends = ["\n", ". ", "。", " "].map((mark) => window.lastIndexOf(mark) + mark.length);
  return ends.find((end) => end > window.length / 2) ?? window.length - (window.isWellFormed() ? 0 : 1);
}

/**
 * What the rest of a cut block needs before it to stay what it was.
 * @param {string} window
 * @param {number[]} lines
 * @param {Token[]} head the tokens before the cut
 * @param {Token | undefined} part the token after it
 */
function reopeningMarkup(window, lines, head, part) {
  if (part?.type === "tr_open" && head[0].type === "table_open") {
    return window.slice(lines[firstLine(head[0])], lines[firstLine(head[0]) + 2]);
  }
  const leaf = head.findLast((token) => token.nesting === 0);
  if (!part && leaf?.type === "fence" && leaf.meta?.open) {
    const opening = window.slice(lines[firstLine(leaf)], lines[firstLine(leaf) + 1]);
    // Bullets stand in for the list items that indent a nested fence.
    return leaf.level ? opening.replace(/^(?: {2})+/, (indent) => "- ".repeat(indent.length / 2)) : opening;
  }
  const marker = part && part.level > 1 && /^ *(?:[-+*]|\d+[.)])(?=\s)/.exec(window);
  return marker ? `${marker[0]}\n` : "";
}
