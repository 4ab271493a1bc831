/** The turns on the page: a stretch of one branch, growing either way as the reader asks. */

import { find } from "./dom.js";
import { keepingInPlace } from "./follow.js";
import { TurnView } from "./turn.js";

/** @import { Page, Turn } from "./types.js" */

const WORK_PER_SLICE_MS = 15;

const list = find("#turns");
const earlierButton = find("#earlier");
const laterButton = find("#later");

/** @type {TurnView[]} */
let views = [];
/** Earlier turns that are fetched and not drawn yet. @type {Turn[]} */
let backlog = [];
/** The branch's last turn, which may be far below the last view. @type {string | null} */
let last = null;
/** What the latest graft took off the page. @type {{views: TurnView[], last: string | null}} */
let displaced = { views: [], last };
/** @type {(view: TurnView) => void} */
let onDrawn;

/** @param {typeof onDrawn} action */
export function whenDrawn(action) {
  onDrawn = action;
}

/** @param {string | null | undefined} id */
export function viewOf(id) {
  return views.findLast((view) => view.turn.id === id);
}

export function lastView() {
  return views.at(-1);
}

export function lastOfBranch() {
  return last;
}

/** The last turn on the page, if the server has later ones to give. */
export function lastIfMore() {
  const id = lastView()?.turn.id;
  return id && id !== last ? id : null;
}

/** The first turn, if the server has earlier ones to give. */
export function firstIfMore() {
  return !backlog.length && views[0]?.turn.parent ? views[0].turn.id : null;
}

export function clear() {
  backlog = [];
  displaced = { views: [], last: null };
  cutFrom(0);
  endAt(null);
  earlierButton.hidden = true;
}

/** Show a page, and nothing after it. Turns that are drawn already stay as they are. @param {Page} page */
export async function show(page) {
  const { turns } = page;
  const first = turns.findIndex((turn) => placeOf(turn) >= 0);
  if (first < 0) clear();
  else overwrite(turns.slice(first), placeOf(turns[first]));
  last = page.last;
  if (first !== 0) await prepend(first < 0 ? turns : turns.slice(0, first));
  // Only now, or the button would be in view for a moment and fetch the next page.
  endAt(last);
}

/** @param {Page} page the one after the last view */
export function extend({ turns, last }) {
  append(turns.map(draw), views.length);
  endAt(last);
}

/** Where this turn or another version of it is, or -1. @param {Turn} turn */
function placeOf(turn) {
  return views.findIndex((view) => view.turn.parent === turn.parent);
}

/** @param {Turn[]} turns @param {number} offset */
function overwrite(turns, offset) {
  for (const [index, turn] of turns.entries()) {
    const view = views[offset + index];
    if (view?.turn.id === turn.id) view.replace(turn);
    else append([draw(turn)], offset + index);
  }
  cutFrom(offset + turns.length);
}

/** Newest first and in slices, so that the end shows at once. @param {Turn[]} turns */
export async function prepend(turns) {
  const mine = backlog = [...turns];
  while (backlog === mine && mine.length) {
    keepingInPlace(views[0]?.element, drawSlice);
    if (mine.length) await new Promise((resume) => setTimeout(resume));
  }
}

/**
 * Put a new turn after its parent, in place of whatever followed that.
 * @param {Turn} turn
 * @returns {TurnView | null} null if its parent is not on the page
 */
export function graft(turn) {
  const sibling = placeOf(turn);
  if (sibling < 0 && (lastView()?.turn.id ?? null) !== turn.parent) return null;
  const replaced = sibling < 0 ? [] : cutFrom(sibling);
  const view = draw({ ...turn, siblings: [...replaced[0]?.turn.siblings ?? [], turn.id] });
  append([view], views.length);
  displaced = { views: replaced, last };
  endAt(turn.id);
  return view;
}

/** Undo the latest graft, if that turn is still showing. @param {string} id */
export function withdraw(id) {
  if (lastView()?.turn.id !== id) return;
  append(displaced.views.splice(0), views.length - 1);
  endAt(displaced.last);
}

/** @param {string | null} id */
function endAt(id) {
  last = id;
  laterButton.hidden = !lastIfMore();
}

/** @param {Turn} turn */
function draw(turn) {
  const view = new TurnView(turn);
  onDrawn(view);
  return view;
}

function drawSlice() {
  const deadline = performance.now() + WORK_PER_SLICE_MS;
  for (let turn; performance.now() < deadline && (turn = backlog.pop());) {
    views.unshift(draw(turn));
    list.prepend(views[0].element);
  }
  earlierButton.hidden = !firstIfMore();
}

/** @param {TurnView[]} added @param {number} index what is there and after it goes */
function append(added, index) {
  cutFrom(index);
  views = [...views, ...added];
  list.append(...added.map((view) => view.element));
}

/** @param {number} index */
function cutFrom(index) {
  const removed = views.splice(index);
  for (const view of removed) view.element.remove();
  return removed;
}
