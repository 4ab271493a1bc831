import MarkdownIt from "markdown-it";
import cjkFriendly from "markdown-it-cjk-friendly";

const parser = new MarkdownIt().use(cjkFriendly).disable("image");
const labels = { copy: "Copy", copied: "Copied" };

/** @param {Partial<typeof labels>} translated */
export function setLabels(translated) {
  Object.assign(labels, translated);
}

/** @param {HTMLElement} element @param {string} text */
export function renderMarkdown(element, text) {
  element.innerHTML = parser.render(text);
}

export class MarkdownStream {
  #element;
  #onRender;
  #text = "";
  #frame = 0;

  /** @param {HTMLElement} element @param {{onRender?: () => void}} [options] */
  constructor(element, { onRender } = {}) {
    this.#element = element;
    this.#onRender = onRender;
  }

  get text() {
    return this.#text;
  }

  /** @param {string} text */
  append(text) {
    this.#text += text;
    this.#frame ||= requestAnimationFrame(() => this.finish());
  }

  finish() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    renderMarkdown(this.#element, this.#text);
    this.#onRender?.();
  }
}
