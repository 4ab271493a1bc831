/** Acts on what the server says. */

import { announce } from "./announcer.js";
import { refreshOutlook } from "./choices.js";
import { connection } from "./connection.js";
import { refreshCostCard } from "./cost-card.js";
import { chat, isRunning, refetch, showHeading, showState, visit, watch } from "./current.js";
import { find, setText } from "./dom.js";
import { refreshHistory, updateRow } from "./history.js";
import { get, ignoreProblem } from "./http.js";
import * as outbox from "./outbox.js";
import { showRefusal } from "./refusal.js";
import { say } from "./start.js";
import { forgetAll } from "./storage.js";
import * as thread from "./thread.js";

/** @import { Frame } from "./types.js" */
/** @import { TurnView } from "./turn.js" */

/** Chats with a reply that this tab keeps alive, whether or not they are showing. @type {Set<string>} */
const listening = new Set();
/** The reply whose text is arriving with nothing missed. @type {{view: TurnView, seq: number} | null} */
let live = null;
let hasBeenOpen = false;
let hasPolicyChanged = false;

/** @type {Record<string, (frame: Frame) => void>} */
const handlers = {
  start: onStart,
  delta: onText,
  reasoning: onText,
  retract: onText,
  waiting: (frame) => liveIn(frame.chat)?.view.wait(frame),
  end: onEnd,
  cost: onCost,
  policy: onPolicy,
  idle: onIdle,
  activity: onActivity,
  error: onError,
};

export function listen() {
  connection.open({ onFrame: (frame) => handlers[frame.type]?.(frame), onState, isBusy });
  document.addEventListener("visibilitychange", catchUpWithPolicy);
}

export function isBusy() {
  return listening.size > 0 || !outbox.isEmpty();
}

/** Also takes the answer to this tab's own change, which may come before the frame. @param {Record<string, any>} news */
export function onActivity({ type: _type, chat: id, ...news }) {
  updateRow(id, news);
  if (news.deleted) forgetAll(id ?? "");
  if (news.deleted && chat.isStored && (!id || id === chat.id)) visit("/", "replace");
  if (id !== chat.id) return;
  const { title = chat.title, pinned = chat.pinned, total = chat.total } = news;
  showHeading({ title, pinned, total });
  if (news.running === null && !live && isRunning() && !outbox.waitingIn(id)) watch();
}

/** @param {"open" | "reconnecting" | "refused"} state */
function onState(state) {
  setText(find("#connection"), state === "open" ? "" : say(state));
  live = null;
  if (state === "refused") outbox.returnAll();
  if (state !== "open") return;
  for (const id of listening) {
    if (id !== chat.id) connection.send({ type: "watch", chat: id });
  }
  watch();
  outbox.sendAgain();
  if (hasBeenOpen) {
    refreshHistory();
    refreshOutlook();
  }
  hasBeenOpen = true;
}

/** @param {string} id */
function liveIn(id) {
  return id === chat.id && live?.view.element.isConnected && live.view.isStreaming ? live : null;
}

/** @param {Frame} frame */
function onStart(frame) {
  const { id, parent, prompt, answer } = frame;
  listening.add(frame.chat);
  outbox.settle(id, true);
  if (frame.chat !== chat.id) return;
  // Another tab got there first, so the server will refuse what this one sent.
  const rival = outbox.waitingIn(chat.id);
  if (rival) thread.withdraw(rival.frame.id);
  const staysPut = Boolean(chat.anchor) && parent !== thread.lastView()?.turn.id;
  const view = thread.viewOf(id) ??
    (staysPut || thread.lastIfMore()
      ? null
      : thread.graft({ id, parent, prompt, answer, status: "streaming" }));
  live = view ? { view, seq: frame.seq } : null;
  chat.isReplyingElsewhere = !view;
  if (!view) return void (chat.anchor ? showState() : refetch());
  chat.leaf = id;
  view.begin(frame);
  showState();
  if (!chat.isWatched) watch();
}

/** @param {Frame} frame */
function onText(frame) {
  const reply = liveIn(frame.chat);
  if (!reply) return;
  if (frame.seq && frame.seq !== ++reply.seq) {
    live = null;
    return watch();
  }
  reply.view.append(frame);
}

/** @param {Frame} frame */
function onEnd(frame) {
  const { id, status, notice, cost, reasoning_ms, trimmed, sources } = frame;
  onQuiet(frame.chat);
  outbox.settle(id, true);
  if (frame.chat !== chat.id) return void refreshOutlook();
  const view = thread.viewOf(id);
  const isWhole = view && liveIn(frame.chat)?.view === view && live?.seq === frame.seq;
  if (!view || live?.view === view) live = null;
  if (!view || !isWhole) return void refetch().then(() => announce(thread.viewOf(id)));
  view.answer.cut();
  view.update({ status, notice, reasoning_ms, trimmed, sources, cost });
  showState();
  announce(view);
  onCost(frame);
}

/** @param {Frame} frame */
async function onCost({ chat: chatId, id, total, cost, status }) {
  updateRow(chatId, { total });
  refreshOutlook();
  if (chatId === chat.id) showHeading({ total });
  const view = thread.viewOf(id);
  if (!view) return;
  if (view.isStreaming) return refetch();
  view.update({ cost });
  refreshCostCard(id);
  // Frames do not carry the provider's words.
  if (status === "failed") {
    const stored = await get(`/c/${chatId}/turns/${id}/`).catch(ignoreProblem);
    if (stored) view.replace(stored);
  }
}

/** @param {Frame} frame */
function onPolicy(frame) {
  chat.policy = frame.policy;
  hasPolicyChanged = true;
  catchUpWithPolicy();
}

/** Every open page is told at once, so those that nobody is looking at wait. */
function catchUpWithPolicy() {
  if (!hasPolicyChanged || document.hidden) return;
  hasPolicyChanged = false;
  refreshOutlook();
}

/** @param {Frame} frame */
function onIdle(frame) {
  if (outbox.waitingIn(frame.chat) || liveIn(frame.chat)) return;
  onQuiet(frame.chat);
  if (frame.chat === chat.id && (frame.leaf !== chat.leaf || isRunning())) refetch();
}

/** @param {string} id */
function onQuiet(id) {
  listening.delete(id);
  updateRow(id, { running: null });
  if (!outbox.waitingIn(id)) outbox.forgetStop(id);
}

/** @param {Frame} frame */
function onError(frame) {
  outbox.settle(frame.id, false);
  showRefusal(frame.code, frame.message);
  if (frame.id && chat.isStored && !chat.isWatched) watch();
  if (frame.id) refreshOutlook();
}
