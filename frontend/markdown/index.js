import { nextFrame } from "./schedule.js";
import { View } from "./view.js";

export { showPlainText } from "./direction.js";
export { setLabels } from "./labels.js";

const MIN_PAUSE_MS = 30;
const MAX_PAUSE_MS = 500;
/** A paint is followed by a pause this many times as long, so a slow device paints less often. */
const PAUSE_PER_WORK = 36;

/** The latest stream on each element. An earlier one stops painting. @type {WeakMap<Element, MarkdownStream>} */
const owners = new WeakMap();

/**
 * Replace the element's content with a stored reply. A very long one goes on over the next frames.
 * @param {HTMLElement} element
 * @param {string} text
 * @param {{onRender?: () => void}} [options]
 * @returns {Promise<void>} resolves once everything is shown, formulas and colours included
 */
export function renderMarkdown(element, text, options) {
  const stream = new MarkdownStream(element, options);
  stream.append(text);
  return stream.finish();
}

/** Shows Markdown as it arrives. The first paint replaces what the element held. */
export class MarkdownStream {
  #element;
  #onRender;
  #view;
  #text = "";
  #finished = false;
  #scheduled = false;
  #frame = 0;
  #recentWork = [0, 0, 0];
  #announcing = false;
  /** Formulas and colours still on their way. @type {Set<Promise<void>>} */
  #pending = new Set();

  /**
   * @param {HTMLElement} element
   * @param {{onRender?: () => void}} [options] `onRender` runs after each change to the element
   */
  constructor(element, { onRender } = {}) {
    this.#element = element;
    this.#onRender = onRender;
    this.#view = this.#newView();
    owners.set(element, this);
  }

  /** All the Markdown appended so far. */
  get text() {
    return this.#text;
  }

  /** Add text. After `finish` this reopens the reply. @param {string} text */
  append(text) {
    if (!text) return;
    if (this.#finished) this.#reopen();
    this.#text += text;
    this.#view.append(text);
    this.#schedule();
  }

  /**
   * Show the rest at once, in a hidden tab too. Only a very long rest goes on over the next frames.
   * @returns {Promise<void>} resolves once everything is shown, formulas and colours included
   */
  async finish() {
    const view = this.#view;
    this.#finished = true;
    cancelAnimationFrame(this.#frame);
    while (view === this.#view && this.#paint()) await nextFrame();
    await Promise.all(this.#pending);
  }

  #newView() {
    return new View(this.#element, (work) => this.#track(work));
  }

  #reopen() {
    this.#finished = this.#scheduled = false;
    this.#view = this.#newView();
    this.#view.append(this.#text);
  }

  /** A hidden tab gets no frames, so there one request waits while the text collects. */
  #schedule() {
    if (this.#scheduled || this.#finished) return;
    this.#scheduled = true;
    this.#frame = requestAnimationFrame(() => {
      const start = performance.now();
      const length = this.#text.length;
      const more = this.#paint();
      const resume = () => {
        this.#scheduled = false;
        if (more || this.#text.length > length) this.#schedule();
      };
      // The first timer runs after the frame's layout and drawing, so those count as work too.
      setTimeout(() => more ? resume() : setTimeout(resume, this.#pauseAfter(performance.now() - start)));
    });
  }

  /** @param {number} work */
  #pauseAfter(work) {
    // One slow paint is usually an accident, such as garbage collection.
    this.#recentWork = [...this.#recentWork.slice(1), work];
    const typical = Math.min(...this.#recentWork);
    return Math.min(Math.max(typical * PAUSE_PER_WORK, MIN_PAUSE_MS), MAX_PAUSE_MS);
  }

  /** @returns {boolean} whether text is left for another frame */
  #paint() {
    if (owners.get(this.#element) !== this) return false;
    const more = this.#view.advance(this.#finished);
    this.#onRender?.();
    return more;
  }

  /** @param {Promise<void>} work */
  async #track(work) {
    this.#pending.add(work);
    await work;
    this.#pending.delete(work);
    if (this.#announcing || !this.#onRender) return;
    this.#announcing = true;
    await nextFrame();
    this.#announcing = false;
    this.#onRender();
  }
}
