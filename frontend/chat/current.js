/** Which chat the page shows: its address, its heading, and fetching it. */

import { refreshOutlook, showChoices } from "./choices.js";
import { showDraft, showRunning } from "./composer.js";
import { connection } from "./connection.js";
import { find, setText } from "./dom.js";
import { follow, stopFollowing } from "./follow.js";
import { markCurrent } from "./history.js";
import { get, Gone, ignoreProblem } from "./http.js";
import * as outbox from "./outbox.js";
import { say } from "./start.js";
import * as thread from "./thread.js";

/** @import { Chat } from "./types.js" */

export const chat = {
  /** A new chat gets its id from its first send, and is stored once the server accepts that. */
  id: /** @type {string | null} */ (null),
  isStored: false,
  title: "",
  pinned: false,
  total: "",
  leaf: /** @type {string | null} */ (null),
  isWatched: false,
};

let latestVisit = 0;

/** The name under which this chat's draft and unsent choices are kept. */
export function placeKey() {
  return chat.isStored && chat.id ? chat.id : "new";
}

export function isRunning() {
  return Boolean(thread.lastView()?.isStreaming || outbox.waitingIn(chat.id));
}

/** Go to a path of this page without closing the socket. @param {string} url @param {"push" | "replace"} [entry] */
export async function visit(url, entry) {
  const { pathname, searchParams } = new URL(url, location.href);
  const number = ++latestVisit;
  const turn = searchParams.get("turn");
  const fetched = pathname === "/" ? null : await get(`${pathname}turns/`, { turn });
  if (number !== latestVisit) return;
  if (entry) {
    history[entry === "push" && pathname !== location.pathname ? "pushState" : "replaceState"](null, "", url);
  }
  await enter(fetched, turn);
}

/** @param {Chat | null} fetched null for a new chat @param {string | null} turn the one to scroll to */
export async function enter(fetched, turn) {
  if (!fetched || fetched.id !== chat.id) thread.clear();
  const blank = { id: null, title: "", pinned: false, total: "", leaf: null };
  Object.assign(chat, { id: fetched?.id ?? null, isStored: Boolean(fetched) });
  showDraft(placeKey(), (attempt) => outbox.waitingIn(attempt.chat));
  showChoices(placeKey(), fetched?.choices);
  showHeading(fetched ? {} : blank);
  follow();
  await display(fetched);
  const sought = thread.viewOf(turn);
  if (!sought) return;
  stopFollowing();
  sought.element.scrollIntoView();
}

/** Show a fresh copy of the current chat. @param {Chat | null} fetched */
export async function display(fetched) {
  if (fetched) {
    const { title, pinned, total, leaf } = fetched;
    showHeading({ title, pinned, total, leaf });
  }
  const drawn = thread.show(fetched?.turns ?? []);
  showState();
  watch();
  await drawn;
  refreshOutlook();
}

/** For when the page finds that it has missed something. */
export async function refetch() {
  const { id } = chat;
  try {
    const fetched = await get(`/c/${id}/turns/`);
    if (id === chat.id && !outbox.waitingIn(id)) await display(fetched);
  } catch (error) {
    if (error instanceof Gone && id === chat.id) await visit("/", "replace");
    else ignoreProblem(error);
  }
}

/** A send on its way brings its own reply, so its chat is watched once that is answered. */
export function watch() {
  const watched = chat.isStored && !outbox.waitingIn(chat.id) ? chat.id : null;
  chat.isWatched = connection.send({ type: "watch", chat: watched }) && watched !== null;
}

/** @param {Partial<typeof chat>} changes */
export function showHeading(changes) {
  Object.assign(chat, changes);
  setText(find("#title"), chat.title || say("newChat"));
  setText(find("#total"), chat.total);
  document.title = chat.title ? `${chat.title} · chatsite` : "chatsite";
  find("#app").classList.toggle("is-empty", !chat.id);
  find("#chat-options").toggleAttribute("disabled", !chat.isStored);
  markCurrent(chat.id);
}

export function showState() {
  showRunning(isRunning());
  find("#turns").classList.toggle("is-running", isRunning());
}

export async function showEarlier() {
  const before = thread.firstIfMore();
  if (!before) return;
  const { turns } = await get(`/c/${chat.id}/turns/`, { before });
  if (before === thread.firstIfMore()) await thread.prepend(turns);
}
