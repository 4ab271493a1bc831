/** Keeps the lines of a formula together, although one may look like a list item or a heading's underline. */
import { ENVIRONMENT, formulaAt, TEX_SIGN, withoutCommands } from "./math-syntax.js";
import { lineText, spanEnd } from "./spans.js";

/** @import { StateBlock } from "markdown-it" */

const OPENER = new RegExp(String.raw`^(?:\$\$|\\[[(]|\\begin\{${ENVIRONMENT}\})$`);
const MARKS = /\\begin\{[\w*]+\}|\\.|`+|\$+/g;
/** How many characters after an opening delimiter are searched for the closing one. */
const LOOK_AHEAD = 4_000;

/**
 * How many lines are covered by a formula whose `$$` or `\[` starts line `start`, or 0. Such a line is
 * sure enough to be taken for a formula before the end has come.
 * @param {StateBlock} state
 * @param {number} start
 * @param {number} end
 * @param {boolean} interrupting the line would otherwise continue a paragraph
 */
export function displayedLines(state, start, end, interrupting) {
  const text = lineText(state, start);
  const closer = { "$$": "$$", "\\[": "\\]" }[text.slice(0, 2)];
  if (!closer) return 0;
  const rest = text.slice(2).trim();
  if (rest.includes(closer) || rest.startsWith("$")) return 0;
  if (interrupting) return closer === "$$" && closesEarlierFormula(state, start) ? 0 : 1;

  for (let line = start + 1; line < end; line++) {
    const ended = state.isEmpty(line) ? rest !== "" : state.sCount[line] < state.blkIndent;
    if (ended) return line - start;
    const found = lineText(state, line).indexOf(closer);
    if (found >= 0) return lastJoinedLine(state, line, end, found + closer.length) + 1 - start;
  }
  return end - start;
}

/**
 * The same for any other formula that is left open on line `start`. It counts only once it is closed.
 * @type {typeof displayedLines}
 */
export function embeddedLines(state, start, end, interrupting) {
  const last = lastJoinedLine(state, start, end, 0);
  return last === start || (interrupting && closesEarlierFormula(state, start)) ? 0 : last + 1 - start;
}

/** @param {StateBlock} state @param {number} line */
function closesEarlierFormula(state, line) {
  return state.src.slice(state.bMarks[state.line], state.bMarks[line]).split("$$").length % 2 === 0;
}

/**
 * Follows a formula that is left open after `column` to its last line, where another may open.
 * @param {StateBlock} state
 * @param {number} line
 * @param {number} end
 * @param {number} column
 */
function lastJoinedLine(state, line, end, column) {
  for (let opener; (opener = unclosedOpener(lineText(state, line), column)) >= 0;) {
    const position = state.bMarks[line] + state.tShift[line] + opener;
    const ahead = state.src.slice(position, position + LOOK_AHEAD);
    const found = formulaAt(ahead, 0);
    const isCertain = ahead.length === LOOK_AHEAD || (found && ahead.includes("\n", found.end));
    if (!isCertain) state.env.undecidedLine = Math.min(Number(state.env.undecidedLine), state.line);
    if (!found || position + found.end > state.eMarks[end - 1]) break;
    if (position + found.end <= state.eMarks[line] || spansProse(ahead.slice(0, found.end))) break;
    while (state.eMarks[line] < position + found.end) line++;
    column = position + found.end - state.bMarks[line] - state.tShift[line];
  }
  return line;
}

/** @param {string} text @param {number} column */
function unclosedOpener(text, column) {
  MARKS.lastIndex = column;
  for (let mark; (mark = MARKS.exec(text));) {
    const end = spanEnd(text, mark.index);
    if (end) MARKS.lastIndex = end;
    else if (OPENER.test(mark[0])) return mark.index;
  }
  return -1;
}

/** Two delimiters need not be a pair: each restaurant in a list may be rated `$$`. @param {string} source */
function spansProse(source) {
  const symbols = withoutCommands(source);
  if (source.includes("```")) return true;
  if (source.startsWith("\\begin")) return !source.includes("&") && /\p{L}{3} \p{L}{3}/u.test(symbols);
  if (!source.startsWith("$$")) return false;
  if (/\n[\s>]*\$\$$/.test(source)) return /\p{L}{3} \p{L}{3}|\*\*/u.test(symbols);
  return !TEX_SIGN.test(source) || /\p{L}{4}|\p{sc=Han}|\*\*|[:(]\s*\$\$$/u.test(symbols);
}
