/** Finds formulas in `$…$`, `$$…$$`, `\(…\)` and `\[…\]`, and leaves prices and shell variables alone. */

/** @import { StateBlock, StateInline } from "markdown-it" */

const TEX_SIGN = /[\\^_={}+<>]/;
const PROSE = /\s\p{L}{2,}\s|\*\*|[\p{sc=Han}，。、]/u;
const CITATION = /^(?:\d+(?:[,–-] ?\d+)*|\p{L}{2}[\p{L} ]*)$/u;

/**
 * No pattern reads past the next delimiter of its kind, which keeps the search linear.
 * @type {{pattern: RegExp, display: boolean, accepts: (tex: string, before: string, after: string) => boolean}[]}
 */
const SPANS = [
  { pattern: /\\\(((?:[^\\]|\\[^()])+)\\\)/y, display: false, accepts: () => true },
  { pattern: /\\\[((?:[^\\]|\\[^[\]])+)\\\]/y, display: true, accepts: (tex) => !CITATION.test(tex) },
  { pattern: /\$\$(?!\$)((?:[^\\$`]|\\[^]|\$(?!\$))+)\$\$(?!\$)/y, display: true, accepts: isDisplayFormula },
  { pattern: /\$((?:[^\\$`]|\\[^])+)\$/y, display: false, accepts: isInlineFormula },
];

/** @param {string} tex */
function isProse(tex) {
  return !TEX_SIGN.test(tex) && PROSE.test(tex);
}

/** @param {string} tex @param {string} before */
function isDisplayFormula(tex, before) {
  return before !== "$" && /[\\\p{L}\d]/u.test(tex) && !isProse(tex);
}

/** @param {string} tex @param {string} before @param {string} after */
function isInlineFormula(tex, before, after) {
  if (/[A-Za-z\d]/.test(before) || /\d/.test(after) || isProse(tex) || /^[)\]/,]\W*$/.test(tex)) return false;
  // The closing sign opens something else: `$HOME/$USER`, `$5 ($x$ each)`.
  if (/[A-Za-z_{\\]/.test(after) && /[-/:;,.=(_]$|^[A-Z_]{2,}$|^\{\w+\}$/.test(tex)) return false;
  const [padsStart, padsEnd] = [/^\s/.test(tex), /\s$/.test(tex)];
  if (!padsStart && !padsEnd) return true;
  return padsStart && padsEnd && !tex.includes("\n") && /[\\^_=]|^ [A-Za-z] $/.test(tex) && !/\w/.test(after);
}

/** The inline rule. @param {StateInline} state @param {boolean} silent */
export function mathSpan(state, silent) {
  const { src, pos } = state;
  if (src[pos] !== "$" && src[pos] !== "\\") return false;
  for (const { pattern, display, accepts } of SPANS) {
    pattern.lastIndex = pos;
    const match = pattern.exec(src);
    const end = pattern.lastIndex;
    if (!match || end > state.posMax || !accepts(match[1], src.charAt(pos - 1), src.charAt(end))) continue;
    if (!silent) {
      const token = state.push(display ? "math_display" : "math_inline", "", 0);
      token.content = match[1].trim();
      token.markup = match[0];
    }
    state.pos = end;
    return true;
  }
  return false;
}

/**
 * How many lines a formula that opens on line `start` covers, or 0. They must stay together, although
 * one may look like a list item or a heading's underline.
 * @param {StateBlock} state
 * @param {number} start
 * @param {number} end
 * @param {boolean} interrupting the line would otherwise continue a paragraph
 */
export function mathLines(state, start, end, interrupting) {
  const offset = state.bMarks[start] + state.tShift[start];
  const closer = { "$$": "$$", "\\[": "\\]" }[state.src.slice(offset, offset + 2)];
  if (!closer) return 0;
  const rest = state.src.slice(offset + 2, state.eMarks[start]).trim();
  if (rest.includes(closer) || rest.startsWith("$")) return 0;
  if (interrupting) return closer === "$$" && closesEarlierFormula(state, offset) ? 0 : 1;

  for (let line = start + 1; line < end; line++) {
    const ended = state.isEmpty(line) ? rest !== "" : state.sCount[line] < state.blkIndent;
    if (ended) return line - start;
    if (state.src.slice(state.bMarks[line], state.eMarks[line]).includes(closer)) return line + 1 - start;
  }
  return end - start;
}

/** @param {StateBlock} state @param {number} offset */
function closesEarlierFormula(state, offset) {
  return state.src.slice(state.bMarks[state.line], offset).split("$$").length % 2 === 0;
}
