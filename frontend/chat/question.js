/** The visitor's side of a turn. */

import { showPlainText } from "../markdown/index.js";
import { fileChip, splitWriting } from "./attachments.js";
import { find, part } from "./dom.js";
import { belongsToIme, Textbox } from "./textbox.js";

/** @import { Writing } from "./types.js" */

const FOLD_AT = { characters: 1_200, lines: 14 };

/** @param {HTMLElement} element @param {string} prompt */
export function showQuestion(element, prompt) {
  const { text, files } = splitWriting(prompt);
  const opening = text.slice(0, FOLD_AT.characters).split("\n", FOLD_AT.lines).join("\n");
  const isFolded = opening.length < text.length;
  showPlainText(find(".prompt", element), isFolded ? `${opening.trimEnd()}…` : text);
  find(".bubble", element).hidden = !text;
  find(".unfold", element).hidden = !isFolded;
  find(".unfold", element).onclick = () => {
    showPlainText(find(".prompt", element), text);
    find(".unfold", element).hidden = true;
  };
  find(".files", element).replaceChildren(...files.map((file) => {
    const chip = fileChip("sent-file", file);
    find("pre", chip).textContent = file.text;
    return chip;
  }));
}

/**
 * Its files stay attached. The editor stays open, since the server may refuse the edit.
 * @param {HTMLElement} element
 * @param {string} prompt
 * @param {(writing: Writing) => void} onSubmit
 */
export function editQuestion(element, prompt, onSubmit) {
  if (element.querySelector(".editor")) return find("textarea", element).focus();
  const { text, files } = splitWriting(prompt);
  const form = part("editor");
  const textbox = new Textbox(form);
  const close = () => {
    form.remove();
    element.classList.remove("is-editing");
    find("[data-do=edit]", element).focus();
  };
  find("[data-cancel]", form).addEventListener("click", close);
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || belongsToIme(event)) return;
    event.stopPropagation();
    close();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (textbox.text.trim() || files.length) onSubmit({ text: textbox.text, files });
  });
  element.classList.add("is-editing");
  element.append(form);
  textbox.text = text;
  textbox.element.focus();
}
