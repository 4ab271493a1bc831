/**
 * Link definitions, such as `[1]: https://…`. Markdown hides them, but a model writes them as its list of
 * sources, so here they stay in the text.
 */

/** @import { MarkdownIt, StateInline } from "markdown-it" */
/** @typedef {Record<string, {href: string, title: string}>} References */

const DEFINITION = /^ *\[([^[\]\n]+)\]:\s*<?([^\s<>]+)>?(?: +["'(](.*)["')])? *$/gm;
/** Not the text of a link: `[1][2]` is two citations, but `[1](…)` and `[1][name]` are links. */
const CITATION = /\[(\d+|\^[^\s[\]]+)\](?!\(|\[(?!\d+\]|\^))/y;

/** @param {MarkdownIt} parser @param {string} text @returns {[string, References[string]][]} */
export function findDefinitions(parser, text) {
  if (!text.includes("]:")) return [];
  return [...text.matchAll(DEFINITION)].flatMap(([, label, address, title = ""]) => {
    const href = parser.normalizeLink(parser.utils.unescapeAll(address));
    return parser.validateLink(href) ? [[parser.utils.normalizeReference(label), { href, title }]] : [];
  });
}

/** The inline rule for `[1]` and `[^1]`, which keep their brackets. @param {StateInline} state @param {boolean} silent */
export function citation(state, silent) {
  if (silent || state.linkLevel || state.src[state.pos] !== "[") return false;
  CITATION.lastIndex = state.pos;
  const match = CITATION.exec(state.src);
  if (!match || CITATION.lastIndex > state.posMax) return false;
  const target = state.env.references?.[state.md.utils.normalizeReference(match[1])];
  if (target) state.push("link_open", "a", 1).attrs = [["href", target.href], ["title", target.title]];
  state.pending += match[0];
  if (target) state.push("link_close", "a", -1);
  state.pos += match[0].length;
  return true;
}
