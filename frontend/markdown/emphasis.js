/** Tells emphasis from the stars and underscores of arithmetic, file patterns and names in code. */

/** @import { MarkdownIt } from "markdown-it" */

const CONTEXT = 80;
/** Scripts without spaces between words are left out: there, emphasis always touches its neighbours. */
const OPERAND = String.raw`\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\p{N}`;
const ENDS_OPERAND = new RegExp(String.raw`[${OPERAND})\]}%$\x60]$`, "u");
const STARTS_OPERAND = new RegExp(String.raw`^[-.]?[${OPERAND}($\x60]`, "u");
const STARTS_UNSPACED_WORD = new RegExp(String.raw`^(?![${OPERAND}])\p{L}`, "u");

/** `__bold__` and `__init__` have the same shape, so a name that stands alone has to be known. */
const SPECIAL_NAME = new RegExp(
  `^(?:[ri]?(?:add|sub|mul|matmul|(?:true|floor)?div|(?:div)?mod|pow|[lr]shift|and|x?or)|a?(?:enter|exit|iter|next)|
  (?:get|set|del)(?:attr|attribute|item|state|newargs)?|(?:sub|base)?class(?:es|hook|check|cell)?|instancecheck|
  eq|ne|[lg][te]|cmp|neg|pos|abs|invert|round|trunc|floor|ceil|int|float|complex|bool|nonzero|index|len|hash|
  init|new|call|await|repr|str|bytes|unicode|format|dir|sizeof|contains|missing|reversed|delete|(?:deep)?copy|
  reduce|replace|prepare|fspath|buffer|(?:qual|table)?name|main|doc|file|path|all|dict|slots|module|package|spec|
  loader|cached|version|author|license|future|builtins?|import|debug|annotations|(?:kw)?defaults|code|globals|
  closure|func|self|wrapped|bases|mro|metaclass|weakref|cause|context|traceback|notes|members|args|origin|array|
  table|abstract(?:methods)?|pycache|pypackages|proto|tests?|mocks|snapshots|fixtures|generated|
  dunder|magic|method|signature|objclass|typename|std(?:in|out|err)|
  attribute|asm|volatile|inline|restrict|typeof|extension|global|device|host|shared|constant)$`.replace(
    /\s/g,
    "",
  ),
);

/** @param {MarkdownIt} parser */
export function carefulEmphasis(parser) {
  parser.inline.State = class extends parser.inline.State {
    /** @override @param {number} start @param {boolean} canSplitWord */
    scanDelims(start, canSplitWord) {
      const run = super.scanDelims(start, canSplitWord);
      const end = start + run.length;
      const marks = this.src.slice(start, end);
      const before = this.src.slice(Math.max(0, start - CONTEXT), start);
      const after = this.src.slice(end, end + CONTEXT);
      if (marks[0] === "~") return run;
      if (isQuoted(before, after) || (marks[0] === "_" && isPartOfName(before, marks, after))) {
        run.can_open = run.can_close = false;
      } else if (marks[0] === "*") {
        run.can_open &&= marks === "*" ? starOpens(before, after) : starsOpen(before, marks, after);
        run.can_close &&= starsClose(before, marks, after);
      }
      return run;
    }
  };
}

/** `COUNT(*)`, `"*"`, `(_, _)`, `|a|*|b|`, `x^*`. @param {string} before @param {string} after */
function isQuoted(before, after) {
  return /^(?:[([{（][)\]}）,]|""|''|--|\|\||“”|‘’)$|^\^/.test(before.slice(-1) + after.slice(0, 1));
}

/** Also a blank to fill in, or a subscript. @param {string} before @param {string} marks @param {string} after */
function isPartOfName(before, marks, after) {
  if (marks.length > 3 || (after[0] === "{" && /\S$/.test(before))) return true;
  const closing = /(?<!\w)_+[A-Za-z]\w*$/.exec(before);
  const text = before + marks + after;
  const start = closing?.index ?? before.length;
  const [whole, name] = /^_+([A-Za-z]\w*?)_+(?!\w)/.exec(text.slice(start)) ?? [];
  if (!whole) return false;
  if (/\w[./\\]$/.test(text.slice(0, start)) && !/_\/$/.test(text.slice(0, start))) return true;
  if (/^(?:\.[a-z_]|\(|\/(?!_))/.test(text.slice(start + whole.length))) return true;
  return marks === "__" && (/[_\d]|^[A-Z]+$|^[a-z]+[A-Z]/.test(name) || SPECIAL_NAME.test(name));
}

/** @param {string} before @param {string} after */
function starOpens(before, after) {
  // `*.py`, `*/5`, `*~`, `*_test.go`, `*args`
  if (/^(?:\.(?!\.)|[/,;)]|~(?!~)|_(?![^*]*_\*)|args\b(?!\*))/.test(after)) return false;
  // `体积=长*宽*高`
  if (/[=＝≈] ?[\p{L}\d*]+$/u.test(before)) return false;
  if (STARTS_UNSPACED_WORD.test(after)) return true;
  // `2*3`, `3米*4米`, `.*`, `logs/*`, `test_*`
  if (ENDS_OPERAND.test(before) || (/\p{L}$/u.test(before) && /^\d/.test(after))) return false;
  return !/(?:(?<!\*)\/|(?<!\.)\.|\w_)$/.test(before);
}

/** @param {string} before @param {string} marks @param {string} after */
function starsOpen(before, marks, after) {
  // File patterns and `**kwargs`. A path in bold starts with a slash too.
  if (/^(?:\/(?![^*]*[^*\s/]\*\*)|kwargs\b(?!\*))/.test(after)) return false;
  if (/[^*]\/$/.test(before) && /^[/,;.)]/.test(after)) return false;
  if (!ENDS_OPERAND.test(before) || !STARTS_OPERAND.test(after)) return true;
  // `x**2` is a power, but letters within a word can be bold, and one style can follow another.
  if (marks.length > 2 && /(?:^|\s)\*+[^*\s][^*]*$/.test(before)) return true;
  return /^\p{L}+(\*+)/u.exec(after)?.[1] === marks ||
    (/^\p{L}{2}/u.test(after) && closesLater(marks, after));
}

/** @param {string} before @param {string} marks @param {string} after */
function starsClose(before, marks, after) {
  if (before.endsWith("/") && (marks === "*" || after[0] === "/") && !/^\/\*\*\w/.test(after)) return false;
  if (marks === "*" && / (?:char|int|void|float|double)$/.test(before)) return false; // A pointer in C.
  if (!ENDS_OPERAND.test(before) || !STARTS_OPERAND.test(after)) return true;
  if (marks === "*" ? /^(?:\d|\.[a-z])/.test(after) : /\d$/.test(before) && /^\d/.test(after)) return false;
  // Between operands, as in `*use a*b here*`, they leave the closing to later stars.
  return !closesLater(marks, after);
}

/** Whether the next stars are the same, and can only end emphasis. @param {string} marks @param {string} after */
function closesLater(marks, after) {
  return /^[^*]*[^*\s(/.](\*+)(?![*\p{L}\d(])/u.exec(after)?.[1] === marks;
}
