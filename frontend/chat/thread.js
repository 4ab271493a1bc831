/** The turns on the page: the end of one branch, growing upwards as the reader asks. */

import { find } from "./dom.js";
import { keepingInPlace } from "./follow.js";
import { TurnView } from "./turn.js";

/** @import { Turn } from "./types.js" */

const WORK_PER_SLICE_MS = 15;

const list = find("#turns");
const earlierButton = find("#earlier");

/** @type {TurnView[]} */
let views = [];
/** Earlier turns that are fetched and not drawn yet. @type {Turn[]} */
let backlog = [];
/** What the latest graft took off the page. @type {TurnView[]} */
let displaced = [];

/** @param {string | null | undefined} id */
export function viewOf(id) {
  return views.findLast((view) => view.turn.id === id);
}

export function lastView() {
  return views.at(-1);
}

/** The first turn, if the server has earlier ones to give. */
export function firstIfMore() {
  return !backlog.length && views[0]?.turn.parent ? views[0].turn.id : null;
}

export function clear() {
  backlog = [];
  displaced = [];
  cutFrom(0);
  earlierButton.hidden = true;
}

/** Show the end of a branch. Turns that are on the page already stay as they are. @param {Turn[]} turns */
export async function show(turns) {
  const offset = views.findIndex((view) => view.turn.parent === turns[0]?.parent);
  if (offset < 0) {
    clear();
    return await prepend(turns);
  }
  for (const [index, turn] of turns.entries()) {
    const view = views[offset + index];
    if (view?.turn.id === turn.id) view.replace(turn);
    else append([new TurnView(turn)], offset + index);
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
  const sibling = views.findIndex((view) => view.turn.parent === turn.parent);
  if (sibling < 0 && (lastView()?.turn.id ?? null) !== turn.parent) return null;
  const replaced = sibling < 0 ? [] : cutFrom(sibling);
  const view = new TurnView({ ...turn, siblings: [...replaced[0]?.turn.siblings ?? [], turn.id] });
  append([view], views.length);
  displaced = replaced;
  return view;
}

/** Undo the latest graft, if that turn is still showing. @param {string} id */
export function withdraw(id) {
  if (lastView()?.turn.id === id) append(displaced.splice(0), views.length - 1);
}

function drawSlice() {
  const deadline = performance.now() + WORK_PER_SLICE_MS;
  for (let turn; performance.now() < deadline && (turn = backlog.pop());) {
    views.unshift(new TurnView(turn));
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
