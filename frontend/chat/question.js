/** The visitor's side of a turn. */

import { showPlainText } from "../markdown/index.js";
import { fileChip, splitWriting } from "./attachments.js";
import { find } from "./dom.js";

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
