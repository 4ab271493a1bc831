/** The line under the composer: the most that the next reply can cost, and what the budget has left. */

import { find, setText } from "./dom.js";
import { say } from "./start.js";

const atMost = find("#at-most");
const allowanceLink = find("#allowance");
const roundedUp = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  roundingMode: "ceil",
  roundingPriority: "morePrecision",
  maximumSignificantDigits: 3,
});

/** @type {import("./types.js").Outlook | null} */
let outlook = null;
let isPretend = false;
let draftBytes = 0;

/** @param {import("./types.js").Outlook | null} fresh @param {boolean} pretend */
export function showOutlook(fresh, pretend) {
  outlook = fresh;
  isPretend = pretend;
  const allowance = fresh?.allowance;
  allowanceLink.hidden = !allowance;
  allowanceLink.classList.toggle("is-low", Boolean(allowance?.is_low));
  setText(allowanceLink, allowance ? labelled(allowance.label) : "");
  showDraftSize(draftBytes);
}

/** @param {number} bytes */
export function showDraftSize(bytes) {
  draftBytes = bytes;
  if (outlook?.is_paused) return setText(atMost, say("paused"));
  if (!outlook?.hold) return setText(atMost, outlook?.is_unpriced ? say("noBound") : "");
  const hold = Number(outlook.hold.empty) + Number(outlook.hold.per_million_bytes) * bytes / 1e6;
  // A budget lowers the output cap until the hold fits. Ten places is all that money has.
  const most = Number(Math.min(hold, Number(outlook.left ?? Infinity)).toFixed(10));
  const amount = roundedUp.format(most).replace(/\.\d$/, "$&0");
  setText(atMost, say("atMost", { amount: labelled(outlook.hold.is_firm ? amount : `≈ ${amount}`) }));
}

/** @param {string} amount */
function labelled(amount) {
  return isPretend ? say("pretend", { amount }) : amount;
}
