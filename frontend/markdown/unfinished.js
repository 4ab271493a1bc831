/** Tidies the end of text that is still arriving, so that half-written markup does not flash by. */

const LOOK_BACK = 600;
/** A last line that is only markup so far. `-` below a paragraph would make that a heading for a moment. */
const HALF_LINE = /(^|\n)[ >]*(?:[-=*+#`~]+ ?|`{3,}[\w+#-]+|\d+[.)] ?)$/;
/** A table's head is a paragraph until the line below it is complete. */
const HALF_TABLE = /(?:^|\n)\|.*(?:\n[-|: ]*)?$/;
const HALF_LINK = /(?<![\w\]])!?\[([^[\]\n]*)\]\([^)\s]*$/;

/** @param {string} text @param {RegExp} ending @param {string} replacement */
function replaceEnding(text, ending, replacement) {
  return text.slice(0, -LOOK_BACK) + text.slice(-LOOK_BACK).replace(ending, replacement);
}

/** @param {string} source */
export function withoutHalfLine(source) {
  return replaceEnding(source.replace(/[\ud800-\udbff]$/, ""), HALF_LINE, "$1");
}

/** Close an open code span or bold run, and hide a half-written address. @param {string} inline */
export function withMarkupClosed(inline) {
  const text = replaceEnding(replaceEnding(inline, HALF_TABLE, ""), HALF_LINK, "$1");
  const parts = text.split("`");
  const inCode = parts.length % 2 === 0;
  const closed = !inCode ? text : text.endsWith("`") ? text.slice(0, -1) : `${text}\``;
  const runs = parts.filter((_, index) => index % 2 === 0).join("`").split("**");
  if (runs.length % 2) return closed;
  const [before, inside] = runs.slice(-2);
  // A power, a file pattern or Python's `**kwargs` is not the start of bold text.
  if (/[\w/)\]("']/.test(before.slice(-1)) || /^(?:[\s/]|kwargs)/.test(inside)) return closed;
  const bare = closed.replace(/\*{1,3}$/, "").trimEnd();
  return inside ? `${bare}**` : bare;
}
