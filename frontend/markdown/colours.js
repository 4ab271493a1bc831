import common from "@highlightjs/cdn-assets/es/highlight.min.js";
import dart from "@highlightjs/cdn-assets/es/languages/dart.min.js";
import dockerfile from "@highlightjs/cdn-assets/es/languages/dockerfile.min.js";
import elixir from "@highlightjs/cdn-assets/es/languages/elixir.min.js";
import haskell from "@highlightjs/cdn-assets/es/languages/haskell.min.js";
import http from "@highlightjs/cdn-assets/es/languages/http.min.js";
import julia from "@highlightjs/cdn-assets/es/languages/julia.min.js";
import latex from "@highlightjs/cdn-assets/es/languages/latex.min.js";
import matlab from "@highlightjs/cdn-assets/es/languages/matlab.min.js";
import nginx from "@highlightjs/cdn-assets/es/languages/nginx.min.js";
import powershell from "@highlightjs/cdn-assets/es/languages/powershell.min.js";
import protobuf from "@highlightjs/cdn-assets/es/languages/protobuf.min.js";
import scala from "@highlightjs/cdn-assets/es/languages/scala.min.js";

/** @import { Run } from "./chunks.js" */

/**
 * The package ships no types.
 * @type {{
 *   registerLanguage(name: string, grammar: unknown): void,
 *   getLanguage(name: string): unknown,
 *   highlight(code: string, options: {language: string}): {value: string},
 * }}
 */
const hljs = /** @type {any} */ (common);
const grammars = {
  dart,
  dockerfile,
  elixir,
  haskell,
  http,
  julia,
  latex,
  matlab,
  nginx,
  powershell,
  protobuf,
  scala,
};
for (const [name, grammar] of Object.entries(grammars)) hljs.registerLanguage(name, grammar);

/** @type {Record<string, string>} */
const ESCAPES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

/**
 * Highlight the chunks as one text. Each gets its runs as JSON, which is cheap to send and to compare.
 * @param {string} language
 * @param {string[]} chunks
 */
export function colourChunks(language, chunks) {
  if (!hljs.getLanguage(language)) return null;
  const runs = flatten(hljs.highlight(chunks.join(""), { language }).value).reverse();
  return chunks.map((chunk) => JSON.stringify(take(runs, chunk.length)));
}

/** Nested spans become runs that have their innermost class. @param {string} html */
function flatten(html) {
  /** @type {Run[]} */
  const runs = [];
  const classes = [""];
  for (const [, opened, escaped] of html.matchAll(/<span class="([^"]*)">|<\/span>|([^<]+)/g)) {
    if (opened) classes.push(opened.startsWith("hljs-") ? opened.split(" ")[0] : "");
    else if (!escaped) classes.pop();
    else runs.push([escaped.replace(/&[#\w]+;/g, (name) => ESCAPES[name]), classes[classes.length - 1]]);
  }
  return runs;
}

/** Remove `length` characters' worth of runs. @param {Run[]} reversed @param {number} length */
function take(reversed, length) {
  /** @type {Run[]} */
  const taken = [];
  for (let run; length > 0 && (run = reversed.pop()); length -= run[0].length) {
    taken.push([run[0].slice(0, length), run[1]]);
    if (run[0].length > length) reversed.push([run[0].slice(length), run[1]]);
  }
  return taken;
}
