/** A screen reader hears a reply once, when it has ended. */

import { find } from "./dom.js";

const MOST_CHARACTERS = 5_000;
const KEPT_MS = 3_000;

const region = find("#announcer");
let timer = 0;

/** @param {import("./turn.js").TurnView | undefined} view */
export function announce(view) {
  if (!view || view.isStreaming) return;
  const answer = view.find("[data-answer]").innerText.slice(0, MOST_CHARACTERS);
  region.textContent = [answer, view.turn.notice, view.turn.cost?.label].filter(Boolean).join("\n");
  // Left there, it would be read a second time by someone moving through the page.
  clearTimeout(timer);
  timer = window.setTimeout(() => region.textContent = "", KEPT_MS);
}
