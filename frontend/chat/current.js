/** Which chat the page shows: its address, its heading, and fetching it. */

import { refreshOutlook, showChoices } from "./choices.js";
import { showDraft, showRunning } from "./composer.js";
import { connection } from "./connection.js";
import { find, setText } from "./dom.js";
import { follow, stopFollowing } from "./follow.js";
import { markCurrent } from "./history.js";
import { get, Gone, ignoreProblem } from "./http.js";
import { linkedMatch, showMatch } from "./match.js";
import * as outbox from "./outbox.js";
import { withdrawProblem } from "./problem.js";
import { say, start } from "./start.js";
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
  /** The turn in the address, after a search or a step between versions. The tab keeps to its branch. */
  anchor: /** @type {string | null} */ (null),
  /** Whether a reply runs in this chat that the tab does not show. */
  isReplyingElsewhere: false,
  isWatched: false,
  policy: start.policy,
};

let latestVisit = 0;

/** The name under which this chat's draft and unsent choices are kept. */
export function placeKey() {
  return chat.isStored && chat.id ? chat.id : "new";
}

export function isRunning() {
  return Boolean(thread.lastView()?.isStreaming || chat.isReplyingElsewhere || outbox.waitingIn(chat.id));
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
  await enter(fetched);
}

/** Show the chat that the address names. @param {Chat | null} fetched null for a new chat */
export async function enter(fetched) {
  if (!fetched || fetched.id !== chat.id) thread.clear();
  const blank = { id: null, title: "", pinned: false, total: "", leaf: null };
  const turn = new URLSearchParams(location.search).get("turn");
  const anchor = fetched?.turns.some(({ id }) => id === turn) ? turn : null;
  Object.assign(chat, { id: fetched?.id ?? null, isStored: Boolean(fetched), anchor });
  showDraft(placeKey(), { isOnItsWay: outbox.has, isStored: (id) => hasVersion(fetched, id) });
  showChoices(placeKey(), fetched?.choices);
  showHeading(fetched ? {} : blank);
  if (anchor) stopFollowing();
  else follow();
  await display(fetched);
  const sought = anchor === chat.anchor && thread.viewOf(anchor);
  if (sought) await showMatch(sought, linkedMatch());
}

/** @param {Chat | null} fetched @param {string} id */
function hasVersion(fetched, id) {
  return Boolean(fetched?.turns.some(({ siblings }) => siblings?.includes(id)));
}

/** Name a turn in the address, so that a reload comes back to it. @param {string | null} turn null for the end */
export function anchorAt(turn) {
  chat.anchor = turn;
  history.replaceState(null, "", `/c/${chat.id}/${turn ? `?turn=${turn}` : ""}`);
}

/** Show a fresh copy of the current chat. @param {Chat | null} fetched */
export async function display(fetched) {
  if (fetched) {
    const { title, pinned, total, leaf } = fetched;
    showHeading({ title, pinned, total, leaf });
  }
  const drawn = thread.show(fetched ?? { turns: [], last: null });
  chat.isReplyingElsewhere = false; // The answer to `watch` says if it is so.
  showState();
  watch();
  await drawn;
  refreshOutlook();
}

/** For when the page finds that it has missed something. @returns {Promise<void>} */
export async function refetch() {
  const { id, anchor } = chat;
  const place = () => chat.anchor && thread.lastView()?.turn.id;
  const turn = place();
  try {
    const fetched = await (anchor ? fetchPage({ turn }) : get(`/c/${id}/turns/`));
    if (id !== chat.id || outbox.waitingIn(id)) return;
    await (anchor === chat.anchor && turn === place() ? display(fetched) : refetch());
  } catch (error) {
    if (error instanceof Gone && id === chat.id) await visit("/", "replace");
    else ignoreProblem(error);
  }
}

/** A send on its way brings its own reply, so its chat is watched once that is answered. */
export function watch() {
  const watched = chat.isStored && !outbox.waitingIn(chat.id) ? chat.id : null;
  chat.isWatched = connection.send({ type: "watch", chat: watched, policy: chat.policy }) && watched !== null;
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
  if (!isRunning()) withdrawProblem(say("busy"));
  showRunning(isRunning());
  find("#turns").classList.toggle("is-running", isRunning());
}

export async function showEarlier() {
  const before = thread.firstIfMore();
  if (!before) return;
  const { turns } = await fetchPage({ before });
  if (before === thread.firstIfMore()) await thread.prepend(turns);
}

export async function showLater() {
  const after = thread.lastIfMore();
  if (!after) return;
  const page = await fetchPage({ after });
  if (after !== thread.lastIfMore()) return;
  thread.extend(page);
  if (page.turns.at(-1)?.status === "streaming") watch();
}

/** Bring the end of the branch onto the page. @returns {Promise<boolean>} false if the visitor did something else meanwhile */
export async function reachEnd() {
  if (!thread.lastIfMore()) return true;
  const number = ++latestVisit;
  const fetched = await fetchPage({});
  if (number !== latestVisit || fetched.id !== chat.id || outbox.waitingIn(chat.id)) return false;
  anchorAt(fetched.last);
  follow();
  await display(fetched);
  return fetched.id === chat.id;
}

/** A page of the branch on screen, whichever one another tab has chosen. @param {import("./http.js").Fields} place @returns {Promise<Chat>} */
function fetchPage(place) {
  return get(`/c/${chat.id}/turns/`, { ...place, through: thread.lastOfBranch() });
}
