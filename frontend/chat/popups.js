import { closest, find } from "./dom.js";

const MARGIN = 8;

/** The button for which each popover was last open. @type {WeakMap<HTMLElement, HTMLElement>} */
const anchors = new WeakMap();
/** Pressing the button of an open popover dismisses it before the click. @type {HTMLElement | undefined} */
let dismissedBy;

/** @param {HTMLElement} popover @param {HTMLElement} anchor @param {"start" | "end"} [align] */
export function togglePopover(popover, anchor, align = "start") {
  const wasOpen = dismissedBy === anchor || openAnchor() === anchor;
  dismissedBy = undefined;
  popover.togglePopover(false);
  if (wasOpen) return;
  anchors.set(popover, anchor);
  anchor.focus({ preventScroll: true }); // The browser returns the focus here.
  popover.showPopover();
  placePopover(popover, align);
  const first = popover.querySelector("[aria-current=true]") ?? controlsOf(popover)[0] ?? popover;
  /** @type {HTMLElement} */ (first).focus();
}

/** @param {HTMLDialogElement} dialog @returns {Promise<boolean>} whether its form was submitted */
export function ask(dialog) {
  dialog.showModal();
  return new Promise((resolve) => {
    // `submit` comes at once, and `close` a frame later.
    find("form", dialog).onsubmit = () => resolve(true);
    dialog.onclose = () => resolve(false);
  });
}

export function isPopupOpen() {
  return Boolean(document.querySelector("dialog[open], :popover-open"));
}

function openAnchor() {
  const popover = document.querySelector(":popover-open");
  return popover instanceof HTMLElement ? anchors.get(popover) : undefined;
}

/** Beside its button, and inside the window. @param {HTMLElement} popover @param {"start" | "end"} [align] */
export function placePopover(popover, align = "start") {
  const anchor = (anchors.get(popover) ?? popover).getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height, style } = popover;
  const left = align === "start" ? anchor.left : anchor.right - width;
  const below = anchor.bottom + MARGIN / 2;
  const top = below + height + MARGIN <= innerHeight ? below : anchor.top - height - MARGIN / 2;
  style.left = `${Math.max(MARGIN, Math.min(left, innerWidth - width - MARGIN))}px`;
  style.top = `${Math.max(MARGIN, top)}px`;
}

/** @param {HTMLElement} popover */
function controlsOf(popover) {
  /** @type {NodeListOf<HTMLElement>} */
  const controls = popover.querySelectorAll("a, button:enabled, input");
  return [...controls].filter((control) => control.offsetParent);
}

document.addEventListener("pointerdown", (event) => {
  const anchor = openAnchor();
  dismissedBy = closest(event, "button") === anchor ? anchor : undefined;
});

document.addEventListener("keydown", (event) => {
  const menu = closest(event, ".menu");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!menu || !step) return;
  event.preventDefault();
  const controls = controlsOf(menu);
  const current = controls.findIndex((control) => control === document.activeElement);
  controls.at((current + step) % controls.length)?.focus();
});

document.addEventListener("click", (event) => {
  if (closest(event, ".menu :is(a, button)")) closest(event, ".menu")?.togglePopover(false);
  closest(event, "dialog [data-cancel]")?.closest("dialog")?.close();
}, { capture: true });

document.addEventListener("focusin", (event) => {
  const popover = document.querySelector(":popover-open");
  const hasLeft = !closest(event, "[popover]") && event.target !== openAnchor();
  if (popover instanceof HTMLElement && hasLeft) popover.hidePopover();
});
