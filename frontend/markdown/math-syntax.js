/** Finds formulas by their delimiters or TeX environment, and leaves prices and shell variables alone. */

/** @import { StateInline } from "markdown-it" */

export const TEX_SIGN = /[\\^_={}+<>]/;
const PROSE = /\s\p{L}{2,}\s|\*\*|[\p{sc=Han}，。、]/u;
const CITATION = /^(?:\d+(?:[,–-] ?\d+)*|\p{L}{2}[\p{L} ]*)$/u;
const FUNCTION_NAME = /(?:arc)?(?:sin|cos|tan)h?|log|exp|lim|max|min|det|gcd|mod/g;
export const ENVIRONMENT = "(?:equation|(?:fl)?align(?:ed)?(?:at)?|gather(?:ed)?|multline|eqnarray|split|" +
  "displaymath|d?array|d?r?cases|(?:[pbBvV]|small)?matrix|CD)\\*?";
/** How far around a formula the text is read, to tell it from a price. */
const CONTEXT = 2;

/**
 * No pattern reads past the next delimiter of its kind, which keeps the search linear.
 * @type {{pattern: RegExp, display: boolean, accepts: (tex: string, before: string, after: string) => boolean}[]}
 */
const SPANS = [
  { pattern: /\\\(((?:[^\\]|\\[^()])+)\\\)/y, display: false, accepts: (tex) => !isPhrase(tex) },
  {
    pattern: /\\\[((?:[^\\]|\\[^[\]])+)\\\]/y,
    display: true,
    accepts: (tex) => !CITATION.test(tex) && !isPhrase(tex),
  },
  { pattern: /\$\$(?!\$)((?:[^\\$`]|\\[^]|\$(?!\$))+)\$\$(?!\$)/y, display: true, accepts: isDisplayFormula },
  { pattern: /\$((?:[^\\$`]|\\[^])+)\$/y, display: false, accepts: isInlineFormula },
  {
    pattern: new RegExp(
      String.raw`(\\begin\{(${ENVIRONMENT})\}(?:(?!\\begin\{\2\})[^\x60])*?\\end\{\2\})`,
      "y",
    ),
    display: true,
    accepts: isFilledEnvironment,
  },
  {
    pattern: /(\\(?:ce|pu|boxed)\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+\})/y,
    display: false,
    accepts: (tex) => !/^\\\w+\{\W*\}$/.test(tex),
  },
];

/** @param {string} tex */
function isProse(tex) {
  return !TEX_SIGN.test(tex) && PROSE.test(tex);
}

/** Words in escaped brackets, which TeX would run together. @param {string} tex */
function isPhrase(tex) {
  return !TEX_SIGN.test(tex) && /\p{L}{3} \p{L}{3}/u.test(tex.replace(FUNCTION_NAME, "f"));
}

/** What is left of a formula without its commands and their labels. @param {string} tex */
export function withoutCommands(tex) {
  return tex.replace(/\\[A-Za-z]+\*?(?:\{[^{}]*\})?/g, "+").replace(FUNCTION_NAME, "f");
}

/** A sentence about TeX may name both ends of an environment. @param {string} tex */
function isFilledEnvironment(tex) {
  const body = tex.slice(tex.indexOf("}") + 1, tex.lastIndexOf("\\end"));
  return /[\\\p{L}\d]/u.test(body) && (body.includes("&") || !isProse(body));
}

/** @param {string} tex @param {string} before */
function isDisplayFormula(tex, before) {
  return !before.endsWith("$") && /[\\\p{L}\d]/u.test(tex) && !isProse(tex);
}

/** @param {string} tex @param {string} before @param {string} after */
function isInlineFormula(tex, before, after) {
  if (/[A-Za-z\d]$/.test(before) || /^\d/.test(after) || /^[)\]/,]\W*$/.test(tex)) return false;
  if (/^\s|\s$/.test(tex)) return isPaddedFormula(tex, before, after);
  // The closing sign opens something else: `$HOME/$USER`, `$5 ($x$ each)`.
  if (/^[A-Za-z_{\\]/.test(after) && /[-/:;,.=(_|]$|^[A-Z_]{2,}$|^\{\w+\}$/.test(tex)) return false;
  return !isProse(tex);
}

/**
 * `$ x > 0 $` is a formula, but the same shape lies between two prices in `5 $ + 10 $` and `$ 5 + $ 10`.
 * @param {string} padded
 * @param {string} before
 * @param {string} after
 */
function isPaddedFormula(padded, before, after) {
  const tex = padded.trim();
  const isSymmetric = /^\s/.test(padded) && /\s$/.test(padded);
  if (padded.includes("\n") || /^\w/.test(after) || !/[\\\p{L}\d]/u.test(tex)) return false;
  if (/\\[A-Za-z]|\^/.test(tex) && isSymmetric) return true;
  const followsAmount = /\d\s$/.test(before) && /\d$/.test(tex) && !/^[A-Za-z]\S* ?[=<>]/.test(tex);
  const startsWithAmount = /^-?\d/.test(tex) && (!isSymmetric || /^\s\d/.test(after));
  if (followsAmount || startsWithAmount || /^[/,.;:)]|[-+*/=<>,:;(]$/.test(tex)) return false;
  if (isSymmetric && /[_=]/.test(tex)) return true;
  const symbols = withoutCommands(tex);
  if (/\p{L}{3}|[\p{sc=Han}，。、]/u.test(symbols)) return false;
  return TEX_SIGN.test(tex) || (isSymmetric && (/^[A-Z]+$/.test(tex) || !PROSE.test(` ${symbols} `)));
}

/** The formula that starts at `position`, if one does. @param {string} text @param {number} position */
export function formulaAt(text, position) {
  if (text[position] !== "$" && text[position] !== "\\") return null;
  const before = text.slice(Math.max(0, position - CONTEXT), position);
  for (const { pattern, display, accepts } of SPANS) {
    pattern.lastIndex = position;
    const tex = pattern.exec(text)?.[1];
    const end = pattern.lastIndex;
    if (tex && accepts(tex, before, text.slice(end, end + CONTEXT))) return { tex: tex.trim(), display, end };
  }
  return null;
}

/** The inline rule. @param {StateInline} state @param {boolean} silent */
export function mathSpan(state, silent) {
  const found = formulaAt(state.src, state.pos);
  if (!found || found.end > state.posMax) return false;
  if (!silent) {
    const token = state.push(found.display ? "math_display" : "math_inline", "", 0);
    token.content = found.tex;
    token.markup = state.src.slice(state.pos, found.end);
  }
  state.pos = found.end;
  return true;
}
