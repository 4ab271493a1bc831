/** Tables as in GitHub's Markdown, except that surplus cells are kept and code or a formula may hold a `|`. */
import { lineText, spanEnd } from "./spans.js";

/** @import { StateBlock } from "markdown-it" */

/** Short rows are padded, so a little text could ask for a vast table. */
const MAX_MISSING_CELLS = 500;
const RULE = /^(?!- )[-:|][-:| \t]+$/;
const MARKS = /\\.|`+|\$+|\|/g;
/** `\|` is TeX's double bar, but in `P(A\|B)` it can only be a single one, escaped for the table's sake. */
const ESCAPED_CONDITION = /((?<![A-Za-z])(?:Pr?|p|E)\}?[([][^()[\]|]*)\\(\|[^()[\]|]*[)\]])/g;

/** The block rule. @param {StateBlock} state @param {number} start @param {number} end @param {boolean} silent */
export function table(state, start, end, silent) {
  if (start + 2 > end || !isInBlock(state, start + 1) || state.sCount[start] - state.blkIndent >= 4) {
    return false;
  }
  const alignments = readAlignments(lineText(state, start + 1));
  if (!alignments.length || !lineText(state, start).includes("|")) return false;
  const rows = [splitRow(lineText(state, start), alignments.length)];
  if (rows[0].length !== alignments.length) return false;
  if (silent) return true;

  const { parentType } = state;
  state.parentType = "table";
  let line = start + 2;
  while (line < end && isRow(state, line, end)) {
    rows.push(splitRow(lineText(state, line++), alignments.length));
  }
  state.parentType = parentType;
  pushTable(state, start, padded(rows), alignments);
  state.line = line;
  return true;
}

/** @param {StateBlock} state @param {number} line */
function isInBlock(state, line) {
  const indent = state.sCount[line] - state.blkIndent;
  return indent >= 0 && indent < 4;
}

/** @param {StateBlock} state @param {number} line @param {number} end */
function isRow(state, line, end) {
  if (!isInBlock(state, line) || !lineText(state, line).trim()) return false;
  return !state.md.block.ruler.getRules("blockquote").some((starts) => starts(state, line, end, true));
}

/** One for each column, or none if this is not the line below a table's head. @param {string} line */
function readAlignments(line) {
  const cells = RULE.test(line) ? splitCells(line, () => false) : [];
  if (!cells.every((cell) => /^:?-+:?$/.test(cell))) return [];
  return cells.map((cell) => {
    if (cell.endsWith(":")) return cell.startsWith(":") ? "center" : "right";
    return cell.startsWith(":") ? "left" : "";
  });
}

/** A doubtful span keeps its bars only if the row would otherwise be too long. @param {string} line @param {number} columns */
function splitRow(line, columns) {
  const cells = splitCells(line, (span) => !isDoubtful(span));
  if (cells.length <= columns) return cells;
  const joined = splitCells(line, () => true);
  return joined.length < columns ? cells : joined;
}

/** Stray signs in two cells can look like one span, as in `| $5 | US$ |`. @param {string} span */
function isDoubtful(span) {
  if (!span.includes("|") || span.startsWith("\\")) return false;
  if (span.startsWith("`")) return /^`+\s|\s`+$|^`+\|.*\|`+$/.test(span);
  return !/\\[A-Za-z|]|[({[][^)}\]]*\||^\$+\|\S+\|/.test(span);
}

/** @param {string} line @param {(span: string) => boolean} staysWhole */
function splitCells(line, staysWhole) {
  const cells = [""];
  let copied = 0;
  MARKS.lastIndex = 0;
  for (let mark; (mark = MARKS.exec(line));) {
    const span = line.slice(mark.index, spanEnd(line, mark.index));
    if (mark[0] !== "|" && !(span && staysWhole(span))) continue;
    cells[cells.length - 1] += line.slice(copied, mark.index) + withBarsUnescaped(span);
    if (!span) cells.push("");
    copied = MARKS.lastIndex = mark.index + (span.length || 1);
  }
  cells[cells.length - 1] += line.slice(copied);
  const trimmed = cells.map((cell) => cell.trim());
  return trimmed.slice(trimmed[0] ? 0 : 1, trimmed.at(-1) ? undefined : -1);
}

/** A bare bar shows that its writer did not escape any. @param {string} span */
function withBarsUnescaped(span) {
  if (!span.includes("\\|") || /[^\\]\|/.test(span)) return span;
  return span.startsWith("`") ? span.replaceAll("\\|", "|") : span.replace(ESCAPED_CONDITION, "$1$2");
}

/** @param {string[][]} rows */
function padded(rows) {
  const width = Math.max(rows[0].length, ...rows.map((cells) => cells.findLastIndex(Boolean) + 1));
  const missing = rows.reduce((sum, cells) => sum + Math.max(0, width - cells.length), 0);
  if (missing > MAX_MISSING_CELLS) return rows;
  return rows.map((cells) => Array.from({ length: width }, (_, column) => cells[column] ?? ""));
}

/** @param {StateBlock} state @param {number} start @param {string[][]} rows @param {string[]} alignments */
function pushTable(state, start, [head, ...body], alignments) {
  const end = start + 2 + body.length;
  /** @param {string} tag @param {[number, number] | null} lines @param {() => void} fill */
  const wrap = (tag, lines, fill) => {
    const token = Object.assign(state.push(`${tag}_open`, tag, 1), { map: lines });
    fill();
    state.push(`${tag}_close`, tag, -1);
    return token;
  };
  /** @param {string} tag @param {string[]} cells @param {number} line */
  const pushRow = (tag, cells, line) =>
    wrap("tr", [line, line + 1], () =>
      cells.forEach((content, column) => {
        const cell = wrap(tag, null, () => state.push("inline", "", 0).content = content);
        if (alignments[column]) cell.attrSet("class", `align-${alignments[column]}`);
      }));
  wrap("table", [start, end], () => {
    wrap("thead", [start, start + 1], () => pushRow("th", head, start));
    if (!body.length) return;
    wrap(
      "tbody",
      [start + 2, end],
      () => body.forEach((cells, row) => pushRow("td", cells, start + 2 + row)),
    );
  });
}
