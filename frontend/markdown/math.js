import { element, text } from "./patch.js";
import { whenFrameAllows } from "./schedule.js";

/** @import { VNode } from "./patch.js" */

/** An inline formula this long may be wider than a phone, so it gets its own scrollbar. */
const WIDE_FORMULA = 60;
const CHEMISTRY = /\\(?:ce|pu)\b/;

/** @type {Promise<typeof import("./typeset.js") | null> | null} */
let loading = null;

/**
 * A formula, shown as its source until KaTeX has loaded, and for good if KaTeX cannot set it.
 * @param {string} tex
 * @param {string} source the formula with its delimiters
 * @param {boolean} display
 * @param {import("./view.js").Track} track
 * @returns {VNode}
 */
export function formula(tex, source, display, track) {
  const scrolls = display || tex.length > WIDE_FORMULA;
  const attributes = {
    class: display ? "math math-display" : scrolls ? "math math-wide" : "math",
    dir: "ltr",
    "data-source": source,
    ...scrolls && { tabindex: "0" },
  };
  const node = element("span", attributes, [text(source)]);
  node.fill = (span, isNew) => isNew && track(typesetSoon(span, tex, display));
  return node;
}

/** @param {HTMLElement} span @param {string} tex @param {boolean} display */
async function typesetSoon(span, tex, display) {
  const katex = await (loading ??= load());
  // Offline, the formula stays as its source.
  if (katex && CHEMISTRY.test(tex)) await import("katex/contrib/mhchem").catch(() => {});
  if (katex) await whenFrameAllows(() => katex.typeset(span, tex, display));
}

async function load() {
  try {
    return (await Promise.all([import("./typeset.js"), loadStylesheet("katex/katex.min.css")]))[0];
  } catch {
    return loading = null; // Offline: the next formula tries again.
  }
}

/** @param {string} path within the bundle */
function loadStylesheet(path) {
  return new Promise((onload, onerror) => {
    const href = new URL(path, import.meta.url);
    document.head.append(
      Object.assign(document.createElement("link"), { rel: "stylesheet", href, onload, onerror }),
    );
  });
}
