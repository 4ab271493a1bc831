/** Code is laid out and coloured a chunk at a time, so a change costs the same in a block of any length. */
const LINES_PER_CHUNK = 32; // markdown.css assumes this height for a chunk that is off screen.
const CHARACTERS_PER_CHUNK = 8_000;

/** A stretch of code and its highlight class, which may be empty. @typedef {[text: string, className: string]} Run */

/** @param {string} code */
export function splitIntoChunks(code) {
  const chunks = [];
  for (let start = 0; start < code.length;) {
    const chunk = firstChunk(code.slice(start, start + CHARACTERS_PER_CHUNK));
    chunks.push(chunk);
    start += chunk.length;
  }
  return chunks;
}

/** @param {string} code */
function firstChunk(code) {
  let end = 0;
  for (let line = 0; line < LINES_PER_CHUNK; line++) {
    const next = code.indexOf("\n", end) + 1;
    if (next) end = next;
    else if (code.length < CHARACTERS_PER_CHUNK) return code;
    else return code.slice(0, end || (code.isWellFormed() ? undefined : -1));
  }
  return code.slice(0, end);
}
