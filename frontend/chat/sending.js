/** Starts replies. A turn shows at once, and is taken back if the server refuses it. */

import { joinWriting } from "./attachments.js";
import { currentChoices, forgetSentChoices, moveChoices } from "./choices.js";
import { focusComposer, forgetSent, handOver, moveDraft, takeBack } from "./composer.js";
import { anchorAt, chat, isRunning, placeKey, showHeading, showState } from "./current.js";
import { EditDraft } from "./editor.js";
import { follow } from "./follow.js";
import * as outbox from "./outbox.js";
import { showProblem } from "./problem.js";
import { lengthProblem, say, start } from "./start.js";
import * as thread from "./thread.js";

/** @import { Turn, Writing } from "./types.js" */
/** @import { TurnView } from "./turn.js" */
/** @typedef {Partial<Pick<outbox.Sending, "onAccepted" | "onReturned">>} Outcomes */

/** @param {Writing} writing @param {import("./composer.js").Attempt} [earlierAttempt] */
export function sendMessage(writing, earlierAttempt) {
  const text = joinWriting(writing);
  if (!maySend(text)) return;
  const attempt = earlierAttempt ?? { chat: chat.id ?? crypto.randomUUID(), id: crypto.randomUUID() };
  const key = placeKey();
  handOver(attempt);
  if (thread.viewOf(attempt.id)) return forgetSent(key, attempt.id);
  showHeading({ id: attempt.chat });
  const parent = thread.lastView()?.turn.id ?? null;
  dispatch(
    { text, after: parent },
    { id: attempt.id, parent, prompt: text, answer: "" },
    { onReturned: () => takeBack(key, writing) },
  );
}

/** Regenerate, Retry, or with `edited`, Edit. @param {TurnView} view @param {Writing} [edited] */
export function redo(view, edited) {
  const { id, parent, prompt } = view.turn;
  const text = edited ? joinWriting(edited) : "";
  if (!maySend(text)) return;
  const turn = { id: crypto.randomUUID(), parent, prompt: text || prompt, answer: "" };
  dispatch({ redo: id, text }, turn, edited && keepEdit(id, turn.id, edited));
  focusComposer();
}

/** @param {string} id the turn that is edited @param {string} sentAs @param {Writing} edited @returns {Outcomes} */
function keepEdit(id, sentAs, edited) {
  const key = placeKey();
  const draft = new EditDraft(key, id);
  draft.keep(edited.text, sentAs);
  return {
    onAccepted: () => draft.forget(),
    onReturned() {
      if (key !== placeKey() || thread.viewOf(id)) return;
      // Another tab's version has taken the editor's place.
      draft.forget();
      takeBack(key, edited);
    },
  };
}

/** @param {TurnView} view */
export function extend(view) {
  const { id, parent, prompt } = view.turn;
  if (!maySend("")) return;
  dispatch({ continue: id }, { id: crypto.randomUUID(), parent, prompt, answer: view.answer.text });
  focusComposer();
}

export function stop() {
  if (chat.id && isRunning()) outbox.stop(chat.id);
}

/** @param {string} text */
function maySend(text) {
  const problem = isRunning() ? say("busy") : lengthProblem(text, start.message_characters);
  showProblem(problem);
  return !problem;
}

/** @param {object} fields @param {Omit<Turn, "status">} turn @param {Outcomes} [outcomes] */
function dispatch(fields, turn, outcomes) {
  const [chatId, key, choices] = [chat.id, placeKey(), currentChoices()];
  thread.graft({ ...turn, status: "streaming" });
  outbox.send({
    frame: { type: "send", chat: chatId, id: turn.id, ...fields, ...choices },
    onAccepted() {
      forgetSent(key, turn.id);
      forgetSentChoices(key, choices);
      outcomes?.onAccepted?.();
      if (chat.id === chatId && !chat.isStored) adoptAddress();
      // The branch on screen is now the chat's own, so the plain address leads here.
      if (chat.id === chatId && chat.anchor) anchorAt(null);
    },
    onReturned() {
      forgetSent(key, turn.id);
      thread.withdraw(turn.id);
      outcomes?.onReturned?.();
      if (chat.id === chatId && !chat.isStored) showHeading({ id: null });
      showState();
    },
  });
  showState();
  follow();
}

function adoptAddress() {
  showHeading({ isStored: true });
  history.pushState(null, "", `/c/${chat.id}/`);
  moveDraft(placeKey());
  moveChoices(placeKey());
}
