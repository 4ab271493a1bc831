/** Starts replies. A turn shows at once, and is taken back if the server refuses it. */

import { joinWriting } from "./attachments.js";
import { currentChoices, forgetSentChoices, moveChoices } from "./choices.js";
import { focusComposer, forgetSent, handOver, moveDraft, takeBack } from "./composer.js";
import { chat, isRunning, placeKey, showHeading, showState } from "./current.js";
import { follow } from "./follow.js";
import * as outbox from "./outbox.js";
import { showProblem } from "./problem.js";
import { lengthProblem, say, start } from "./start.js";
import * as thread from "./thread.js";

/** @import { Turn, Writing } from "./types.js" */
/** @import { TurnView } from "./turn.js" */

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
    () => takeBack(key, writing),
  );
}

/** Regenerate, Retry, or with `edited`, Edit. @param {TurnView} view @param {Writing} [edited] */
export function redo(view, edited) {
  const { id, parent, prompt } = view.turn;
  const text = edited ? joinWriting(edited) : "";
  const key = placeKey();
  if (!maySend(text)) return;
  dispatch(
    { redo: id, text },
    { id: crypto.randomUUID(), parent, prompt: text || prompt, answer: "" },
    () => {
      if (edited && !view.element.isConnected) takeBack(key, edited);
    },
  );
  focusComposer();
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

/** @param {object} fields @param {Omit<Turn, "status">} turn @param {() => void} [giveBack] */
function dispatch(fields, turn, giveBack) {
  const [chatId, key, choices] = [chat.id, placeKey(), currentChoices()];
  thread.graft({ ...turn, status: "streaming" });
  outbox.send({
    frame: { type: "send", chat: chatId, id: turn.id, ...fields, ...choices },
    onAccepted() {
      forgetSent(key, turn.id);
      forgetSentChoices(key, choices);
      if (chat.id === chatId && !chat.isStored) adoptAddress();
    },
    onReturned() {
      forgetSent(key, turn.id);
      thread.withdraw(turn.id);
      giveBack?.();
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
