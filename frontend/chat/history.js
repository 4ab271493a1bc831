/** The list of chats in the sidebar, and searching it. */

import { create, find, part, setText, whenReached } from "./dom.js";
import { get, ignoreProblem } from "./http.js";
import { matchFragment } from "./match.js";
import { language, say, start } from "./start.js";

/** @import { Heading, History, Row } from "./types.js" */

const TYPING_PAUSE_MS = 150;
const DAY_MS = 86_400_000;
/** @type {[string, number][]} */
const RECENT_GROUPS = [["today", 0], ["yesterday", 1], ["week", 7], ["month", 30]];

const list = find("#chats");
const moreButton = find("#more-chats");
/** @type {HTMLInputElement} */
const search = find("#search");

/** In the order shown. @type {Map<string, {row: Row, element: HTMLElement}>} */
let entries = new Map();
let query = "";
let latestRequest = 0;
/** @type {string | null} */
let current = null;
/** @type {(chat: Heading, button: HTMLElement) => void} */
let onOptions;
/** @type {Intl.DateTimeFormat | undefined} */
let months;

/** @param {typeof onOptions} showOptions */
export function startHistory(showOptions) {
  onOptions = showOptions;
  add(start.history);
  whenReached(moreButton, find("#history"), () => load(entries.size));
  let pause = 0;
  search.addEventListener("input", () => {
    clearTimeout(pause);
    pause = window.setTimeout(() => load(0).then(() => find("#history").scrollTop = 0), TYPING_PAUSE_MS);
  });
}

/** @returns {boolean} whether there was anything to clear */
export function clearSearch() {
  if (!search.value) return false;
  search.value = "";
  refreshHistory();
  return true;
}

export function refreshHistory() {
  load(0).catch(ignoreProblem);
}

/** @param {string | null} id */
export function markCurrent(id) {
  const affected = [current, id].map((each) => entries.get(each ?? ""));
  current = id;
  for (const entry of affected) if (entry) fill(entry.element, entry.row);
}

/** @param {string | null} id null for every chat @param {Partial<Row> & {deleted?: boolean}} news */
export function updateRow(id, news) {
  if (!id || "pinned" in news) return refreshHistory();
  if (news.deleted) return void (entries.delete(id) && arrange());
  const entry = entries.get(id) ?? (news.running && !query ? enter(blankRow(id)) : null);
  if (!entry) return;
  fill(entry.element, Object.assign(entry.row, news));
  if (!news.running) return;
  entry.row.updated_at = new Date().toISOString();
  const ordered = [entry, ...entries.values()].sort((a, b) => Number(b.row.pinned) - Number(a.row.pinned));
  entries = new Map(ordered.map((each) => [each.row.id, each]));
  arrange();
}

/** @param {number} skip */
async function load(skip) {
  const request = ++latestRequest;
  const wanted = search.value.trim();
  const from = wanted === query ? skip : 0;
  const page = await get("/chats/", { q: wanted, skip: from });
  if (request !== latestRequest) return;
  query = wanted;
  const known = entries;
  if (!from) entries = new Map();
  add(page, known);
}

/** @param {History} page @param {typeof entries} [known] their elements are used again, which keeps the focus */
function add({ chats, has_more }, known) {
  for (const row of chats) enter(row, known?.get(row.id)?.element);
  moreButton.hidden = !has_more;
  arrange();
}

/** @param {string} id @returns {Row} */
function blankRow(id) {
  return { id, title: "", pinned: false, updated_at: "", total: "", running: false };
}

/** @param {Row} row */
function enter(row, element = part("row")) {
  const entry = { row, element };
  find("button", element).onclick = () => onOptions(row, find("button", element));
  fill(element, row);
  entries.set(row.id, entry);
  return entry;
}

/** @param {HTMLElement} element @param {Row} row */
function fill(element, { id, title, total, running, turn, excerpt }) {
  const link = find("a", element);
  link.setAttribute("href", `/c/${id}/${turn ? `?turn=${turn}${matchFragment(excerpt?.[1] ?? "")}` : ""}`);
  link.ariaCurrent = id === current ? "page" : null;
  find("button", element).ariaDescription = title;
  find(".running", element).hidden = !running;
  setText(find(".name", element), title);
  setText(find(".spent", element), total);
  find(".excerpt", element).replaceChildren(
    ...excerpt ? [excerpt[0], create("mark", excerpt[1]), excerpt[2]] : [],
  );
}

function arrange() {
  const focused = document.activeElement;
  const groups = Map.groupBy(entries.values(), ({ row }) => groupOf(row));
  list.replaceChildren(...[...groups].flatMap(([name, members]) => {
    const group = create("ul");
    group.append(...members.map(({ element }) => element));
    return [create("h2", name), group];
  }));
  setText(find("#no-chats"), entries.size ? "" : say(query ? "noMatches" : "noChats"));
  if (focused instanceof HTMLElement && list.contains(focused)) focused.focus({ preventScroll: true });
}

/** By the visitor's own calendar. @param {Row} row */
function groupOf(row) {
  if (row.pinned) return say("pinned");
  const midnight = (/** @type {Date} */ date) => date.setHours(0, 0, 0, 0);
  const daysAgo = Math.round((midnight(new Date()) - midnight(new Date(row.updated_at))) / DAY_MS);
  const recent = RECENT_GROUPS.find(([, most]) => daysAgo <= most);
  if (recent) return say(recent[0]);
  months ??= new Intl.DateTimeFormat(language, { year: "numeric", month: "long" });
  return months.format(new Date(row.updated_at));
}
