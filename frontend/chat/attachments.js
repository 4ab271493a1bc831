/** Files travel inside the message, each as a "File: name" line and a fenced block. */

import { find, part } from "./dom.js";
import { Problem } from "./problem.js";
import { lengthProblem, say, start } from "./start.js";

/** @import { Attachment, Writing } from "./types.js" */

const HEADING = "File: ";
const MOST_BYTES_PER_CHARACTER = 4;

/** @param {File} file @returns {Promise<Attachment>} */
export async function readAttachment(file) {
  const about = { name: file.name.replace(/\s/g, " "), limit: start.message_characters };
  if (file.size > about.limit * MOST_BYTES_PER_CHARACTER) throw new Problem(say("fileTooLarge", about));
  const text = (await decode(file))?.replace(/\r\n?/g, "\n").trimEnd();
  if (text === undefined) throw new Problem(say("fileUnreadable", about));
  if (text.includes("\0") || text.includes("\ufffd")) throw new Problem(say("fileNotText", about));
  if (!text) throw new Problem(say("fileEmpty", about));
  return { name: about.name, text };
}

/** @param {Writing} writing @param {Attachment} file */
export function checkRoom({ text, files }, file) {
  const limit = start.message_characters;
  if (lengthProblem(joinWriting({ text, files: [...files, file] }), limit)) {
    throw new Problem(say("fileTooLarge", { name: file.name, limit }));
  }
}

/** @param {Writing} writing */
export function joinWriting({ text, files }) {
  return [text.trimEnd(), ...files.map(fenced)].filter(Boolean).join("\n\n");
}

/** The reverse of `joinWriting`. @param {string} text @returns {Writing} */
export function splitWriting(text) {
  const files = [];
  for (let last; (last = lastFile(text)); text = last.before) files.push(last.file);
  return { text, files: files.reverse() };
}

/** @param {string} template @param {Attachment} file */
export function fileChip(template, file) {
  const chip = part(template);
  find(".name", chip).textContent = file.name;
  const count = file.text.split("\n").length;
  find(".size", chip).textContent = say(count === 1 ? "oneLine" : "lines", { count });
  return chip;
}

/** Unlike `file.text()`, this obeys a UTF-16 byte order mark. @param {File} file @returns {Promise<string | null>} */
function decode(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(/** @type {string | null} */ (reader.result));
    reader.readAsText(file);
  });
}

/** @param {Attachment} file */
function fenced({ name, text }) {
  const longestRun = (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 2);
  const fence = "`".repeat(longestRun + 1);
  return `${HEADING}${name}\n${fence}${name.match(/\.(\w+)$/)?.[1] ?? ""}\n${text}\n${fence}`;
}

/** @param {string} text */
function lastFile(text) {
  const closing = text.lastIndexOf("\n");
  const fence = text.slice(closing + 1);
  if (!/^`{3,}$/.test(fence)) return null;
  const opening = text.lastIndexOf(`\n${fence}`, closing - 1);
  const heading = text.lastIndexOf("\n", opening - 1) + 1;
  if (opening < 1 || !text.startsWith(HEADING, heading)) return null;
  const name = text.slice(heading + HEADING.length, opening);
  const file = { name, text: text.slice(text.indexOf("\n", opening + 1) + 1, closing) };
  return { file, before: text.slice(0, heading).trimEnd() };
}
