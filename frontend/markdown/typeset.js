import katex from "katex";
import { copyWithFormulas } from "./copy-formulas.js";

const MAX_LENGTH = 4_000;
const MAX_PARTS = 6_000;
/** About 20 fractions inside each other. A few hundred crash the browser's layout. */
const MAX_DEPTH = 130;
/** Macro definitions and column counts let a short formula ask for millions of elements. */
const UNBOUNDED =
  /\\(?:[egx]?def|(?:future)?let|(?:re)?newcommand|providecommand)(?![a-z])|align(?:ed)?at\*?\}(?!\s*\{\d\d?\})/;

/** LaTeX that KaTeX lacks, and the nearest that it has. */
const MACROS = { "\\label": "\\@firstoftwo{}{#1}", "\\eqref": "\\text{(#1)}", "\\mbox": "\\text{#1}" };
/** @type {Record<string, string>} */
const ENVIRONMENTS = {
  multline: "gathered",
  displaymath: "gathered",
  flalign: "aligned",
  eqnarray: "darray",
};
/** KaTeX refuses these within a line. */
const DISPLAY_ONLY = /\\tag\b|\\begin\{(?:equation|align|alignat|gather|split|CD)\*?\}/;

/** @typedef {{attributes?: {style?: string}, children?: Part[], toNode(): HTMLElement}} Part */

/** `katex.render` without its last step. @type {(tex: string, options: object) => Part} */
const buildParts = /** @type {any} */ (katex).__renderToDomTree;

document.addEventListener("copy", copyWithFormulas);

/**
 * @param {HTMLElement} span keeps its content if the formula is refused
 * @param {string} tex
 * @param {boolean} display
 */
export function typeset(span, tex, display) {
  if (tex.length > MAX_LENGTH || UNBOUNDED.test(tex)) return;
  try {
    const displayMode = display || DISPLAY_ONLY.test(tex);
    const options = { displayMode, maxSize: 20, strict: "ignore", macros: { ...MACROS } };
    const root = buildParts(withKnownEnvironments(withPercentSigns(tex)), options);
    const parts = listParts(root);
    if (parts.length > MAX_PARTS) return;
    parts.forEach(avoidStyleAttribute);
    span.replaceChildren(root.toNode());
  } catch {
    // Invalid or too deeply nested: the source says more than an error message would.
  }
}

/** `%` hides the rest of a line as a comment. After a number, or in a single line, it means percent. @param {string} tex */
function withPercentSigns(tex) {
  return tex.replace(tex.includes("\n") ? /(?<=\d)%/g : /(?<!\\)%/g, "\\%");
}

/** @param {string} tex */
function withKnownEnvironments(tex) {
  return tex.replace(/\\(begin|end)\{(\w+)\*?\}/g, (written, command, name) => {
    if (!Object.hasOwn(ENVIRONMENTS, name)) return written;
    const columns = command === "begin" && name === "eqnarray" ? "{rcl}" : "";
    return `\\${command}{${ENVIRONMENTS[name]}}${columns}`;
  });
}

/** @param {Part} part @param {Part[]} [found] */
function listParts(part, found = [], depth = 0) {
  if (depth > MAX_DEPTH) throw new RangeError("The formula is nested too deeply");
  found.push(part);
  for (const child of part.children ?? []) listParts(child, found, depth + 1);
  return found;
}

/**
 * KaTeX gives a few parts, such as the arrow of `\vec`, a `style` attribute. The Content-Security-Policy
 * forbids that, but allows the same style when a script sets it as a property.
 * @param {Part} part
 */
function avoidStyleAttribute(part) {
  const style = part.attributes?.style;
  if (!style) return;
  delete part.attributes?.style;
  const toNode = part.toNode.bind(part);
  part.toNode = () => Object.assign(toNode(), { style });
}
