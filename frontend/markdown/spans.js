/** Finds code and formulas in a line before it is parsed, for the block rules that must not cut them. */
import { formulaAt } from "./math-syntax.js";

const CODE = /(`+)(?!`).*?[^`\n]\1(?!`)/y;

/**
 * Where the code span or formula that starts at `position` ends, or 0 if none starts there.
 * @param {string} line
 * @param {number} position
 */
export function spanEnd(line, position) {
  if (line[position] !== "`") return formulaAt(line, position)?.end ?? 0;
  CODE.lastIndex = position;
  return CODE.test(line) ? CODE.lastIndex : 0;
}

/** @param {import("markdown-it").StateBlock} state @param {number} line */
export function lineText(state, line) {
  return state.src.slice(state.bMarks[line] + state.tShift[line], state.eMarks[line]);
}
