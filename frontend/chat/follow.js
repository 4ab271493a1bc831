/** Keeps the end of the conversation in view, until the reader scrolls up or selects text. */

import { closest, find } from "./dom.js";

const NEAR_THE_END = 40;

export const scroller = find("#scroller");
const jumpButton = find("#jump");
/** While this shows, the end of the page is not the end of the conversation. */
const laterButton = find("#later");

let isFollowing = true;
let isPressed = false;
let lastTop = 0;

export function follow() {
  isFollowing = true;
  scrollToEnd();
  showJumpButton();
}

export function stopFollowing() {
  isFollowing = false;
}

/** Make a change above `anchor` without moving it. @param {Element | undefined} anchor @param {() => void} change */
export function keepingInPlace(anchor, change) {
  noticeScroll();
  const before = anchor?.getBoundingClientRect().top ?? 0;
  change();
  if (isFollowing) return scrollToEnd();
  if (anchor) scroller.scrollTop += anchor.getBoundingClientRect().top - before;
  lastTop = scroller.scrollTop;
}

function distanceFromEnd() {
  return scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop;
}

function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
}

function showJumpButton() {
  jumpButton.toggleAttribute("hidden", isFollowing || isNearTheEnd());
}

function isNearTheEnd() {
  return laterButton.hidden && distanceFromEnd() < NEAR_THE_END;
}

function noticeScroll() {
  const moved = scroller.scrollTop - lastTop;
  lastTop += moved;
  // Content that shrinks moves the position up too, but leaves it at the very end.
  if (moved < 0 && distanceFromEnd() > 1) isFollowing = false;
  if (moved > 0 && isNearTheEnd()) isFollowing = true;
}

function update() {
  noticeScroll();
  if (isFollowing && !isPressed) scrollToEnd();
  showJumpButton();
}

function release() {
  const selection = getSelection();
  if (isPressed && !selection?.isCollapsed && scroller.contains(selection?.anchorNode ?? null)) {
    stopFollowing();
  }
  isPressed = false;
}

const resizes = new ResizeObserver(update);
resizes.observe(scroller);
resizes.observe(find("#content"));

scroller.addEventListener("scroll", () => {
  noticeScroll();
  showJumpButton();
});
scroller.addEventListener("wheel", (event) => {
  if (event.deltaY < -Math.abs(event.deltaX) && scroller.scrollTop > 0) stopFollowing();
}, { passive: true });
scroller.addEventListener("pointerdown", (event) => isPressed = event.button === 0);
addEventListener("pointerup", release);
addEventListener("pointercancel", release);
// What is unfolded should open downwards, under the pointer.
scroller.addEventListener("click", (event) => closest(event, "summary, .unfold") && stopFollowing());
