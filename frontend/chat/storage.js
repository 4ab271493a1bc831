import { start } from "./start.js";

const PREFIX = `chatsite:${start.viewer}:`;

/** Storage can be full or switched off. What is kept here then lasts until the page closes. */
const unsaved = new Map();

if (start.guest_viewer !== start.viewer) takeOver(`chatsite:${start.guest_viewer}:`);

/** @param {string} name @returns {any} */
export function recall(name) {
  if (unsaved.has(name)) return unsaved.get(name);
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name) ?? "null");
  } catch {
    return null;
  }
}

/** The names that something is kept under. @param {string} beginning @param {string} ending */
export function namesLike(beginning, ending) {
  const names = new Set(unsaved.keys());
  try {
    for (const key of Object.keys(localStorage)) {
      if (key.startsWith(PREFIX)) names.add(key.slice(PREFIX.length));
    }
  } catch {
    // Storage is switched off.
  }
  return [...names].filter((name) => name.startsWith(beginning) && name.endsWith(ending) && recall(name));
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

/** What was kept for the guest comes along into their account. @param {string} prefix */
function takeOver(prefix) {
  try {
    for (const key of Object.keys(localStorage).filter((key) => key.startsWith(prefix))) {
      const name = key.slice(prefix.length);
      const value = JSON.parse(localStorage.getItem(key) ?? "null");
      localStorage.removeItem(key);
      keep(name, name.startsWith("draft:") ? joinDrafts(recall(name), value) : value);
    }
  } catch {
    // Storage is switched off, so the guest kept nothing.
  }
}

/** A sign-in that expired may have left a draft in the same place. @param {any} earlier @param {any} later */
function joinDrafts(earlier, later) {
  if (!earlier) return later;
  const text = [earlier.text, later.text].filter(Boolean).join("\n\n");
  return { text, files: [...earlier.files, ...later.files] };
}

/** @param {string} [ending] only the names that end so */
export function forgetAll(ending = "") {
  const names = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX) && key.endsWith(ending));
  for (const name of names) localStorage.removeItem(name);
}
