import katex from "katex";

const MAX_LENGTH = 4_000;
/** Macro definitions and column counts let a short formula ask for millions of elements. */
const UNBOUNDED =
  /\\(?:[egx]?def|(?:future)?let|(?:re)?newcommand|providecommand)(?![a-z])|align(?:ed)?at\*?\}(?!\s*\{\d\d?\})/;

/** @param {HTMLElement} span keeps its content if the formula is refused @param {string} tex @param {boolean} displayMode */
export function typeset(span, tex, displayMode) {
  if (tex.length > MAX_LENGTH || UNBOUNDED.test(tex)) return;
  const result = document.createElement("span");
  // KaTeX gives these two a `style` attribute, which the Content-Security-Policy forbids.
  const macros = { "\\pmb": "\\boldsymbol", "\\fcolorbox": "\\colorbox{#2}{#3}" };
  try {
    katex.render(tex, result, { displayMode, macros, maxSize: 20, strict: "ignore" });
  } catch {
    return;
  }
  span.replaceChildren(...result.childNodes);
}
