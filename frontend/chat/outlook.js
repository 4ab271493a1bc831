/** The line under the composer: what the next reply should cost, and what the budget has left. */

import { find, setText } from "./dom.js";
import { say } from "./start.js";

const SMALLEST_STEP_BYTES = 200;
const STEP = 1.25;

const forecast = find("#forecast");
const allowanceLink = find("#allowance");

/** The draft's size, rounded up in steps so that typing seldom asks the server again. */
export let draftBytes = SMALLEST_STEP_BYTES;
let onDraftResize = () => {};

/** @param {() => void} listener */
export function whenDraftResizes(listener) {
  onDraftResize = listener;
}

/** @param {import("./types.js").Outlook} outlook @param {boolean} isPretend */
export function showOutlook({ allowance, is_paused, forecast: words = "" }, isPretend) {
  allowanceLink.hidden = !allowance;
  allowanceLink.classList.toggle("is-low", Boolean(allowance?.is_low));
  const amount = allowance?.label ?? "";
  setText(allowanceLink, amount && isPretend ? say("pretend", { amount }) : amount);
  setText(forecast, is_paused ? say("paused") : words);
}

/** @param {number} bytes */
export function showDraftSize(bytes) {
  let stepped = SMALLEST_STEP_BYTES;
  while (stepped < bytes) stepped = Math.ceil(stepped * STEP);
  if (stepped === draftBytes) return;
  draftBytes = stepped;
  onDraftResize();
}
