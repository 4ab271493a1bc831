import katex from "katex";

const MAX_LENGTH = 4_000;
const MAX_PARTS = 6_000;
/** About 20 fractions inside each other. A few hundred crash the browser's layout. */
const MAX_DEPTH = 130;
/** Macro definitions and column counts let a short formula ask for millions of elements. */
const UNBOUNDED =
  /\\(?:[egx]?def|(?:future)?let|(?:re)?newcommand|providecommand)(?![a-z])|align(?:ed)?at\*?\}(?!\s*\{\d\d?\})/;

/** @typedef {{attributes?: {style?: string}, children?: Part[], toNode(): HTMLElement}} Part */

/** `katex.render` without its last step. @type {(tex: string, options: object) => Part} */
const buildParts = /** @type {any} */ (katex).__renderToDomTree;

/**
 * @param {HTMLElement} span keeps its content if the formula is refused
 * @param {string} tex
 * @param {boolean} displayMode
 */
export function typeset(span, tex, displayMode) {
  if (tex.length > MAX_LENGTH || UNBOUNDED.test(tex)) return;
  try {
    const root = buildParts(tex, { displayMode, maxSize: 20, strict: "ignore" });
    const parts = listParts(root);
    if (parts.length > MAX_PARTS) return;
    parts.forEach(avoidStyleAttribute);
    span.replaceChildren(root.toNode());
  } catch {
    // Invalid or too deeply nested: the source says more than an error message would.
  }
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
