import { splitIntoChunks } from "./chunks.js";
import { copyButton } from "./copy.js";
import { highlight } from "./highlighter.js";
import { create, element, patch, text } from "./patch.js";
import { whenFrameAllows } from "./schedule.js";
import { keepSelection } from "./selection.js";

/** @import { Run } from "./chunks.js" */
/** @import { VNode } from "./patch.js" */
/** @import { Track } from "./view.js" */
/**
 * @typedef {object} Chunk
 * @property {string} code
 * @property {string} colours JSON runs, which cover `coloured`
 * @property {string} coloured the code as it was when last highlighted
 * @property {string} drawn identifies what `shown` was made from
 * @property {VNode[]} shown
 * @property {HTMLElement} dom
 */

const PLAIN_LANGUAGES = /^(?:|text|txt|plain|plaintext)$/i;
/** While a block grows, only its end is highlighted, with this many chunks before it for context. */
const CONTEXT_CHUNKS = 4;
/** Colours for less new code than this wait for the next paint, which saves a layout. */
const UNCOLOURED_LIMIT = 500;
/** Chunks before the last few are lazy: they are laid out only near the screen. */
const EAGER_CHUNKS = 3;
/** A finished block of up to this many chunks is laid out in full, so that its width is known. */
const MOST_CHUNKS_IN_FULL = 40;

/** @type {WeakMap<HTMLElement, CodeBlock>} */
const blocks = new WeakMap();

/**
 * @param {string} code
 * @param {string} info what follows the opening fence
 * @param {boolean} open more code may follow
 * @param {Track} track
 */
export function codeBlock(code, info, open, track) {
  const caption = info.trim();
  const language = caption.split(/[\s:{,]/, 1)[0];
  const node = element("div", { class: "code-block", dir: "ltr", "data-caption": caption });
  node.fill = (dom, isNew) => {
    if (isNew) blocks.set(dom, new CodeBlock(dom, caption, language, track));
    blocks.get(dom)?.show(code.endsWith("\n") ? code.slice(0, -1) : code, open);
  };
  return node;
}

class CodeBlock {
  #language;
  #track;
  #container = document.createElement("code");
  #code = "";
  #open = true;
  /** @type {Chunk[]} */
  #chunks = [];
  /** @type {Promise<void> | null} */
  #highlighting = null;
  #changed = false;
  #drewColours = false;

  /** @param {HTMLElement} dom @param {string} caption @param {string} language @param {Track} track */
  constructor(dom, caption, language, track) {
    this.#language = language;
    this.#track = track;
    const head = create(element("div", { class: "code-head" }, [element("span", {}, [text(caption)])]));
    head.appendChild(copyButton(() => this.#code));
    const pre = create(element("pre", { tabindex: "0", translate: "no" }));
    pre.appendChild(this.#container);
    dom.append(head, pre);
  }

  /** @param {string} code @param {boolean} open */
  show(code, open) {
    if (code === this.#code && open === this.#open) return;
    this.#setCode(code);
    this.#open = open;
    this.#changed = true;
    if (!open && this.#chunks.length <= MOST_CHUNKS_IN_FULL) this.#layOutInFull();
    if (PLAIN_LANGUAGES.test(this.#language)) return;
    this.#highlighting ??= this.#highlightUntilCurrent();
    if (!open) this.#track(this.#highlighting);
  }

  /** @param {string} code */
  #setCode(code) {
    // A chunk depends on the text just after it, so the last two can change when code is added.
    const kept = code.startsWith(this.#code) ? Math.max(0, this.#chunks.length - 2) : 0;
    const redone = this.#chunks.slice(kept).reduce((sum, chunk) => sum + chunk.code.length, 0);
    const parts = splitIntoChunks(code.slice(this.#code.length - redone));
    this.#code = code;
    for (const chunk of this.#chunks.splice(kept + parts.length)) chunk.dom.remove();
    parts.forEach((part, index) => {
      const chunk = this.#chunks[kept + index] ??= this.#newChunk();
      chunk.code = part;
      draw(chunk);
    });
  }

  /** @returns {Chunk} */
  #newChunk() {
    this.#chunks.at(-EAGER_CHUNKS)?.dom.classList.add("lazy");
    const dom = this.#container.appendChild(document.createElement("span"));
    return { code: "", colours: "[]", coloured: "", drawn: "", shown: [], dom };
  }

  #layOutInFull() {
    for (const dom of this.#container.querySelectorAll(".lazy")) {
      this.#track(whenFrameAllows(() => {
        dom.removeAttribute("class");
        dom.getBoundingClientRect(); // Lays it out now, within the frame's budget.
      }));
    }
  }

  async #highlightUntilCurrent() {
    while (this.#changed) {
      this.#changed = false;
      const whole = !this.#open;
      const stale = this.#chunks.findIndex((chunk) => chunk.coloured !== chunk.code);
      const chunks = this.#chunks.slice(whole ? 0 : Math.max(0, stale - CONTEXT_CHUNKS));
      const parts = chunks.map((chunk) => chunk.code);
      const colours = await highlight(this.#language, parts);
      if (!colours) return; // `#highlighting` stays set: this block remains plain.
      await Promise.all(
        chunks.map((chunk, index) => this.#colour(chunk, parts[index], colours[index], whole)),
      );
    }
    this.#highlighting = null;
  }

  /** @param {Chunk} chunk @param {string} code @param {string} colours @param {boolean} whole */
  #colour(chunk, code, colours, whole) {
    if (!whole && chunk.coloured === code) return;
    const added = code.length - chunk.coloured.length;
    Object.assign(chunk, { colours, coloured: code });
    const canWait = !whole && added < UNCOLOURED_LIMIT && this.#chunks.includes(chunk, -2);
    if (isDrawn(chunk) || (canWait && this.#drewColours)) return;
    this.#drewColours = true;
    return whenFrameAllows(() => keepSelection(this.#container, () => draw(chunk)));
  }
}

/** Show the colours that are known, then any newer code plain. @param {Chunk} chunk */
function draw(chunk) {
  if (!chunk.code.startsWith(chunk.coloured)) Object.assign(chunk, { colours: "[]", coloured: "" });
  if (isDrawn(chunk)) return;
  const plain = chunk.code.slice(chunk.coloured.length);
  /** @type {Run[]} */
  const runs = JSON.parse(chunk.colours);
  const nodes = runs.map(([code, name]) =>
    name ? element("span", { class: name }, [text(code)]) : text(code)
  );
  if (plain) nodes.push(text(plain));
  patch(chunk.dom, chunk.shown, nodes);
  Object.assign(chunk, { shown: nodes, drawn: chunk.colours + chunk.code });
}

/** @param {Chunk} chunk */
function isDrawn(chunk) {
  return chunk.drawn === chunk.colours + chunk.code;
}
