/** Signs that Markdown would swallow, in places where they are far more likely to be meant as text. */
import { lineText } from "./spans.js";

/** @import { StateBlock, StateInline } from "markdown-it" */

const CONTEXT = 80;
/** A word with this is a Windows path, a regular expression or TeX, whose backslashes escape nothing. */
const BACKSLASHED_WORD = /\\\.?[A-Za-z]|(?<![A-Za-z])[A-Z]:\\/;
/** `handlers[name]()` would be a link to nowhere, and the label of a definition a link to itself. */
const NOT_A_LINK = /\[(?=[^[\]]*\]\(\s*\))|(?<=^ *)\[[^[\]\n]+\]:(?=\s*<?(?:https?:\/\/|mailto:))/my;
/** A whole answer such as `42.` or `*` would be an empty list. */
const LONE_MARKER = /^(?:\d+[.)]|[-+*>]|#+)\s*$/;
/** `>= 5`, `>50%` and Python's prompt would be quotes. So would an item that starts with `> 50%`. */
const COMPARISON = /^>(?:=|>> |\$?\d(?!\d*[.)]\s))/;
const SPACED_COMPARISON = /^> \$?\d(?!\d*[.)]\s)/;

/** The inline rule. @param {StateInline} state @param {boolean} silent */
export function literalSigns(state, silent) {
  const { src, pos } = state;
  // A link's label is scanned silently, and would take a bracket that is consumed here for a nested link.
  const signs = src[pos] === "\\" ? backslashesAt(src, pos) : silent ? "" : bracketAt(src, pos);
  if (!signs || pos + signs.length > state.posMax) return false;
  if (!silent) state.pending += signs;
  state.pos += signs.length;
  return true;
}

/** @param {string} text @param {number} position */
function bracketAt(text, position) {
  NOT_A_LINK.lastIndex = position;
  return text[position] === "[" ? NOT_A_LINK.exec(text)?.[0] : "";
}

/** @param {string} text @param {number} position */
function backslashesAt(text, position) {
  const after = text.slice(position, position + CONTEXT);
  if (/^\\\\ *(?:\n|$|\\hline)/.test(after)) return "\\\\"; // The end of a row in TeX.
  if (/^\\[[(][^\\]*\\[A-Za-z]/.test(after)) return after.slice(0, 2); // A formula that was never closed.
  if (after[1] === "$") return "";
  // A word stops at `$` and at a backtick, as a formula or code beside it says nothing about it.
  const start = text.slice(Math.max(0, position - CONTEXT), position).split(/[^!-#%-_a-~]/).at(-1);
  const word = start + after.split(/[^!-#%-_a-~]/, 1)[0];
  if (!BACKSLASHED_WORD.test(word)) return "";
  return /^\\[\\[\]()]?/.exec(after)?.[0];
}

/** Whether a line only looks like the start of a list, heading or quote. @param {StateBlock} state @param {number} line @param {number} end */
export function isLiteralLine(state, line, end) {
  const text = lineText(state, line);
  const startsItem = state.tokens.at(-1)?.type === "list_item_open";
  if (COMPARISON.test(text) || (startsItem && SPACED_COMPARISON.test(text))) return true;
  return LONE_MARKER.test(text) && (line + 1 >= end || state.isEmpty(line + 1));
}
