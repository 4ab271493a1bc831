import { find } from "./dom.js";

const banner = find("#problem");
const text = find("#problem-text");

/** Something to tell the visitor, as opposed to a bug. */
export class Problem extends Error {}

/** An empty message clears the banner. @param {string} message */
export function showProblem(message) {
  banner.hidden = !message;
  text.textContent = message;
}

/** Clear the banner, unless it has gone on to say something else. @param {string} message */
export function withdrawProblem(message) {
  if (text.textContent === message) showProblem("");
}

find("#dismiss").addEventListener("click", () => {
  showProblem("");
  find("#message").focus();
});

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Problem)) return;
  event.preventDefault();
  showProblem(event.reason.message);
});
