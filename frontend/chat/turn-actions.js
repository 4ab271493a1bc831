/** The buttons on a turn. */

import { explainCost } from "./cost-card.js";
import { anchorAt, chat, display, isRunning, placeKey } from "./current.js";
import { closest, find } from "./dom.js";
import { EditDraft, openEditor } from "./editor.js";
import { stopFollowing } from "./follow.js";
import { post } from "./http.js";
import { showProblem } from "./problem.js";
import { extend, redo } from "./sending.js";
import { say } from "./start.js";
import * as thread from "./thread.js";

/** @import { TurnView } from "./turn.js" */

const CONFIRMATION_MS = 1_500;

/** @type {Record<string, (view: TurnView, button: HTMLElement) => unknown>} */
const actions = {
  "copy": (view, button) => copy(view.answer.text, button),
  "copy-prompt": (view, button) => copy(view.turn.prompt, button),
  "edit": edit,
  "regenerate": (view) => redo(view),
  "retry": (view) => redo(view),
  "continue": extend,
  "previous": (view) => step(view, -1),
  "next": (view) => step(view, 1),
  "explain": (view, button) => explainCost(pathOf(view.turn.id), button),
};

export function startTurnActions() {
  thread.whenDrawn(resumeEdit);
  find("#turns").addEventListener("click", (event) => {
    const button = closest(event, "[data-do]");
    const view = thread.viewOf(closest(event, ".turn")?.dataset.turn);
    if (button && view) actions[button.dataset.do ?? ""]?.(view, button);
  });
}

export function editLast() {
  const view = isRunning() ? null : thread.lastView();
  if (view) edit(view);
}

/** @param {string} id */
function pathOf(id) {
  return `/c/${chat.id}/turns/${id}/`;
}

/** @param {TurnView} view */
function edit(view) {
  stopFollowing();
  showEditor(view);
  find("textarea", view.question).focus();
}

/** @param {TurnView} view */
function showEditor(view) {
  openEditor(view, new EditDraft(placeKey(), view.turn.id), (writing) => redo(view, writing));
}

/** An edit that was left unfinished opens again with its turn. @param {TurnView} view */
function resumeEdit(view) {
  const draft = new EditDraft(placeKey(), view.turn.id);
  if (view.turn.siblings?.includes(draft.recall()?.sentAs ?? "")) draft.forget();
  if (draft.recall()) showEditor(view);
}

/** @param {TurnView} view @param {number} direction */
async function step({ turn: { id, siblings = [] } }, direction) {
  if (isRunning()) return showProblem(say("busy"));
  const sibling = siblings[siblings.indexOf(id) + direction];
  const fetched = await post(`${pathOf(sibling)}show/`);
  if (fetched.id !== chat.id || isRunning()) return;
  stopFollowing();
  anchorAt(sibling);
  await display(fetched);
  const buttons = thread.viewOf(sibling)?.find(".stepper").querySelectorAll("button:enabled") ?? [];
  /** @type {HTMLElement | undefined} */ ([...buttons].at(direction < 0 ? 0 : -1))?.focus();
}

/** @param {string} text @param {HTMLElement} button */
async function copy(text, button) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    return showProblem(say("copyFailed"));
  }
  find("#announcer").textContent = say("copied");
  button.classList.add("is-done");
  setTimeout(() => button.classList.remove("is-done"), CONFIRMATION_MS);
}
