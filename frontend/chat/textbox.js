import { find } from "./dom.js";

const IME_KEY_CODE = 229;
/** Enough to reach the box's greatest height. */
const MIRRORED_CHARACTERS = 4_000;

/** A device with only an on-screen keyboard, which has no Shift+Enter. */
export const touchOnly = matchMedia("(hover: none) and (pointer: coarse)");

/** Safari ends the composition first, and then sends the key that did it as 229. @param {KeyboardEvent} event */
export function belongsToIme(event) {
  return event.isComposing || event.keyCode === IME_KEY_CODE;
}

/** The textarea of a form: it grows with its text, and Enter submits. */
export class Textbox {
  /** @type {HTMLTextAreaElement} */
  element;
  #mirror;

  /** @param {HTMLElement} form */
  constructor(form) {
    this.element = find("textarea", form);
    this.#mirror = find(".growing", form);
    this.element.addEventListener("input", () => this.#fit());
    this.element.addEventListener("keydown", (event) => this.#submitOnEnter(event));
  }

  get text() {
    return this.element.value;
  }

  set text(text) {
    this.element.value = text;
    this.#fit();
  }

  #fit() {
    this.#mirror.dataset.text = this.text.slice(0, MIRRORED_CHARACTERS);
  }

  /** @param {KeyboardEvent} event */
  #submitOnEnter(event) {
    if (event.key !== "Enter" || event.shiftKey || belongsToIme(event)) return;
    if (touchOnly.matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.element.form?.requestSubmit();
  }
}
