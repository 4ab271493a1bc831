/** The explanation of one reply's cost, which the server writes. */

import { find } from "./dom.js";
import { get, ignoreProblem } from "./http.js";
import { placePopover, togglePopover } from "./popups.js";

const card = find("#cost-card");
let shownPath = "";

/** @param {string} turnPath @param {HTMLElement} button */
export async function explainCost(turnPath, button) {
  shownPath = `${turnPath}cost/`;
  card.innerHTML = await get(shownPath);
  togglePopover(card, button);
}

/** @param {string} id the turn whose cost has changed */
export async function refreshCostCard(id) {
  if (!card.matches(":popover-open") || !shownPath.includes(id)) return;
  card.innerHTML = await get(shownPath).catch(ignoreProblem) ?? card.innerHTML;
  placePopover(card);
}
