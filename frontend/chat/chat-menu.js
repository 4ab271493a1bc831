/** Rename, pin, export and delete, for any chat. */

import { focusComposer } from "./composer.js";
import { chat } from "./current.js";
import { find } from "./dom.js";
import { onActivity } from "./frames.js";
import { post } from "./http.js";
import { ask, togglePopover } from "./popups.js";
import { say } from "./start.js";
import { lastOfBranch } from "./thread.js";

/** @import { Heading } from "./types.js" */

/** @param {Heading} chat @param {HTMLElement} button */
export function showChatMenu({ id, title, pinned }, button) {
  const path = `/c/${id}/`;
  find("#pin-name").textContent = say(pinned ? "unpin" : "pin");
  find("#pin").onclick = async () => onActivity(await post(`${path}pin/`, { pinned: !pinned }));
  find("#rename").onclick = () => rename(path, title);
  find("#delete").onclick = () => remove(path, title);
  const onScreen = id === chat.id && lastOfBranch() ? `?through=${lastOfBranch()}` : "";
  find("#export-markdown").setAttribute("href", `${path}export.md${onScreen}`);
  find("#export-json").setAttribute("href", `${path}export.json`);
  togglePopover(find("#chat-menu"), button, button.closest("#sidebar") ? "start" : "end");
}

/** @param {string} path @param {string} title */
async function rename(path, title) {
  /** @type {HTMLInputElement} */
  const field = find("#new-title");
  field.value = title;
  const answer = ask(find("#rename-dialog"));
  field.select();
  if (await answer) onActivity(await post(`${path}rename/`, { title: field.value }));
}

/** @param {string} path @param {string} title */
async function remove(path, title) {
  find("#doomed-title").textContent = title;
  if (!await ask(find("#delete-dialog"))) return;
  onActivity(await post(`${path}delete/`));
  focusComposer();
}
