/** Says why a message was refused, for as long as that is true. */

import { showProblem, withdrawProblem } from "./problem.js";

/** @import { Model, Outlook } from "./types.js" */

/** @type {{code: string, message: string, figures?: string} | null} */
let refusal = null;

/** @param {string} code @param {string} message */
export function showRefusal(code, message) {
  refusal = { code, message };
  showProblem(message);
}

/** @param {Outlook} outlook @param {Model} [model] the one that would answer */
export function reviewRefusal(outlook, model) {
  if (!refusal) return;
  // The first outlook after a refusal has the figures that the refusal quotes.
  const figures = JSON.stringify([outlook.allowance, outlook.has_room_under, model?.id, model?.prices]);
  refusal.figures ??= figures;
  const isOver = {
    paused: !outlook.is_paused,
    blocked: !outlook.is_blocked,
    no_model: Boolean(model),
    over_budget: figures !== refusal.figures,
  }[refusal.code];
  if (!isOver) return;
  withdrawProblem(refusal.message);
  refusal = null;
}
