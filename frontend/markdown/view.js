import { patch } from "./patch.js";
import { keepSelection } from "./selection.js";
import { Splitter } from "./splitter.js";
import { buildTree } from "./tree.js";

/** @import { Token } from "markdown-it" */
/** @import { VNode } from "./patch.js" */
/** @typedef {(work: Promise<void>) => void} Track */
/** @typedef {{tokens: Token[], nodes: VNode[], headings: number[], referenceCount: number}} Settled */

const RELINK_BUDGET_MS = 10;
/** Layout visits every child of a changed element, so the later blocks of a long reply go in groups. */
const GROUP_SIZE = 64;

/** Keeps an element in step with growing Markdown. Settled blocks are built once, open ones at each paint. */
export class View {
  #root;
  #track;
  #splitter = new Splitter();
  #started = false;
  /** @type {VNode[]} */
  #open = [];
  /** The heading levels that enclose the open blocks. @type {number[]} */
  #headings = [];
  /** Settled blocks that a later `[name]: url` could still change. @type {Settled[]} */
  #bracketed = [];

  /** @param {HTMLElement} root @param {Track} track is given the work that ends after a paint */
  constructor(root, track) {
    this.#root = root;
    this.#track = track;
  }

  /** @param {string} text */
  append(text) {
    this.#splitter.append(text);
  }

  /**
   * Show a bounded amount of new text.
   * @param {boolean} final no more text will come
   * @returns {boolean} whether more is left to show
   */
  advance(final) {
    if (!this.#started) this.#root.replaceChildren();
    this.#started = true;
    const { settled, open, more } = this.#splitter.next(final);
    return keepSelection(this.#root, () => {
      this.#settle(settled);
      if (more) return true;
      const nodes = this.#build(open, [...this.#headings], !final);
      this.#patch(this.#open, nodes);
      this.#open = nodes;
      return final && this.#linkLateReferences();
    });
  }

  /** @param {Token[]} tokens @param {number[]} headings @param {boolean} unfinished */
  #build(tokens, headings, unfinished) {
    const { references } = this.#splitter;
    return buildTree(tokens, { references, headings, unfinished, track: this.#track });
  }

  /** @param {VNode[]} shown @param {VNode[]} wanted */
  #patch(shown, wanted) {
    patch({ append: (block) => this.#placeForBlock().append(block) }, shown, wanted);
    while (this.#root.lastElementChild?.matches(".blocks:empty")) this.#root.lastElementChild.remove();
  }

  #placeForBlock() {
    if (this.#root.childElementCount < GROUP_SIZE) return this.#root;
    const last = this.#root.lastElementChild;
    if (last?.className === "blocks" && last.childElementCount < GROUP_SIZE) return last;
    return this.#root.appendChild(Object.assign(document.createElement("div"), { className: "blocks" }));
  }

  /** @param {Token[]} tokens */
  #settle(tokens) {
    const headings = [...this.#headings];
    const nodes = this.#build(tokens, this.#headings, false);
    this.#patch(this.#open.splice(0, nodes.length), nodes);
    if (tokens.some((token) => token.type === "inline" && token.content.includes("]"))) {
      this.#bracketed.push({ tokens, nodes, headings, referenceCount: this.#splitter.referenceCount });
    }
  }

  /** @returns {boolean} whether some are left for another frame */
  #linkLateReferences() {
    const deadline = performance.now() + RELINK_BUDGET_MS;
    for (let blocks; (blocks = this.#bracketed.pop());) {
      if (blocks.referenceCount === this.#splitter.referenceCount) continue;
      this.#patch(blocks.nodes, this.#build(blocks.tokens, blocks.headings, false));
      if (performance.now() > deadline) break;
    }
    return this.#bracketed.length > 0;
  }
}
