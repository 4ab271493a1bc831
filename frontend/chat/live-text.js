import { MarkdownStream } from "../markdown/index.js";

/** Markdown that can be sent again from its start, as after a reconnect, without being drawn again. */
export class LiveText {
  #element;
  /** @type {MarkdownStream | null} */
  #stream = null;
  #position = 0;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.#element = element;
  }

  get text() {
    return this.#stream?.text ?? "";
  }

  rewind() {
    this.#position = 0;
  }

  /** @param {string} piece */
  append(piece) {
    const known = this.#position < this.text.length ? this.text.substr(this.#position, piece.length) : "";
    if (!piece.startsWith(known)) this.#replace(this.text.slice(0, this.#position) + piece);
    else if (piece) (this.#stream ??= new MarkdownStream(this.#element)).append(piece.slice(known.length));
    this.#position += piece.length;
  }

  /** @param {string} whole */
  set(whole) {
    this.rewind();
    if (whole.length < this.text.length) this.#replace(whole);
    this.append(whole);
  }

  /** Drop what has not been sent again since `rewind`. */
  cut() {
    if (this.#position < this.text.length) this.#replace(this.text.slice(0, this.#position));
  }

  /** Show a beginning that is about to be sent again. @param {string} beginning */
  preview(beginning) {
    if (!this.text && beginning) this.#replace(beginning);
  }

  async finish() {
    await this.#stream?.finish();
  }

  /** @param {string} text */
  #replace(text) {
    this.#stream = new MarkdownStream(this.#element);
    this.#stream.append(text);
    if (!text) this.#element.replaceChildren();
  }
}
