import { start } from "./start.js";

const PREFIX = `chatsite:${start.viewer}:`;

/** Storage can be full or switched off. What is kept here then lasts until the page closes. */
const unsaved = new Map();

/** @param {string} name @returns {any} */
export function recall(name) {
  if (unsaved.has(name)) return unsaved.get(name);
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name) ?? "null");
  } catch {
    return null;
  }
}

/** @param {string} name @param {unknown} value null forgets it */
export function keep(name, value) {
  try {
    localStorage.removeItem(PREFIX + name);
    if (value !== null) localStorage.setItem(PREFIX + name, JSON.stringify(value));
    unsaved.delete(name);
  } catch {
    unsaved.set(name, value);
  }
}

/** @param {string} [ending] only the names that end so */
export function forgetAll(ending = "") {
  const names = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX) && key.endsWith(ending));
  for (const name of names) localStorage.removeItem(name);
}
