/** The box in which a message is edited. Its text is kept until it is cancelled or the server has it. */

import { splitWriting } from "./attachments.js";
import { find, part } from "./dom.js";
import { keep, recall } from "./storage.js";
import { belongsToIme, Textbox } from "./textbox.js";

/** @import { Writing } from "./types.js" */
/** @import { TurnView } from "./turn.js" */

export class EditDraft {
  #name;

  /** @param {string} chat @param {string} turn */
  constructor(chat, turn) {
    this.#name = `edit:${turn}:${chat}`;
  }

  /** @returns {{text: string, sentAs?: string} | null} `sentAs` is the id of a send with no answer yet */
  recall() {
    return recall(this.#name);
  }

  /** @param {string} text @param {string} [sentAs] */
  keep(text, sentAs) {
    keep(this.#name, { text, sentAs });
  }

  forget() {
    keep(this.#name, null);
  }
}

/**
 * The message's files stay attached. The editor stays open, since the server may refuse the edit.
 * @param {TurnView} view
 * @param {EditDraft} draft
 * @param {(writing: Writing) => void} onSubmit
 */
export function openEditor({ question, turn }, draft, onSubmit) {
  if (question.querySelector(".editor")) return;
  const { text, files } = splitWriting(turn.prompt);
  const form = part("editor");
  const textbox = new Textbox(form);
  const close = () => {
    draft.forget();
    form.remove();
    question.classList.remove("is-editing");
    find("[data-do=edit]", question).focus();
  };
  find("[data-cancel]", form).addEventListener("click", close);
  form.addEventListener("input", () => draft.keep(textbox.text));
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || belongsToIme(event)) return;
    event.stopPropagation();
    close();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (textbox.text.trim() || files.length) onSubmit({ text: textbox.text, files });
  });
  question.classList.add("is-editing");
  question.append(form);
  textbox.text = draft.recall()?.text ?? text;
}
