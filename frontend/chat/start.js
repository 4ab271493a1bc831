import { find } from "./dom.js";

/** What the server put in the page. @type {import("./types.js").Start} */
export const start = JSON.parse(find("#start").textContent ?? "");

export const language = document.documentElement.lang;

export const numbers = new Intl.NumberFormat(language);

/** A translated phrase with its blanks filled. @param {string} key @param {Record<string, string | number>} [values] */
export function say(key, values = {}) {
  return start.phrases[key].replace(/%\((\w+)\)s/g, (_, name) => {
    const value = values[name];
    return typeof value === "number" ? numbers.format(value) : value;
  });
}

/** Why a text is refused, or "". The server counts code points. @param {string} text @param {number} limit */
export function lengthProblem(text, limit) {
  const length = text.length > limit ? text.replace(/[\u{10000}-\u{10ffff}]/gu, ".").length : 0;
  return length > limit ? say("tooLong", { length, limit }) : "";
}
