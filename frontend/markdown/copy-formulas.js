/** Copies a formula as the TeX that was written. Its visible parts are in no useful order. */

/** @param {ClipboardEvent} event */
export function copyWithFormulas(event) {
  const selection = getSelection();
  if (!selection?.rangeCount || event.target instanceof HTMLTextAreaElement) return;
  const range = selection.getRangeAt(0);
  const formulas = [...document.querySelectorAll(".math:has(.katex)")].filter((math) =>
    overlaps(range, math)
  );
  if (!formulas.length || !event.clipboardData) return;

  const whole = range.cloneRange();
  const [first, last] = [formulas[0], formulas[formulas.length - 1]];
  if (first.contains(whole.startContainer)) whole.setStartBefore(first);
  if (last.contains(whole.endContainer)) whole.setEndAfter(last);
  // A reply that shrank, even for an instant, would move the scroll position.
  const replies = new Set(formulas.map((math) => /** @type {HTMLElement} */ (math.closest(".prose"))));
  for (const reply of replies) reply.style.height = getComputedStyle(reply).height;
  // Only the browser knows where the lines and cells of a selection break, so it reads the swapped page.
  const typeset = formulas.map((math) => [...math.childNodes]);
  for (const math of formulas) math.replaceChildren(math.getAttribute("data-source") ?? "");
  selection.setBaseAndExtent(whole.startContainer, whole.startOffset, whole.endContainer, whole.endOffset);
  event.clipboardData.setData("text/plain", selection.toString());
  event.clipboardData.setData("text/html", asHtml(whole));
  formulas.forEach((math, index) => math.replaceChildren(...typeset[index]));
  for (const reply of replies) reply.style.height = "";
  event.preventDefault();
}

/** A selection that merely ends where a formula starts does not include it. @param {Range} range @param {Element} math */
function overlaps(range, math) {
  if (!range.intersectsNode(math)) return false;
  const shared = new Range();
  shared.selectNodeContents(math.querySelector(".katex-html") ?? math);
  if (math.contains(range.startContainer)) shared.setStart(range.startContainer, range.startOffset);
  if (math.contains(range.endContainer) && shared.comparePoint(range.endContainer, range.endOffset) < 1) {
    shared.setEnd(range.endContainer, range.endOffset);
  }
  return shared.toString() !== "";
}

/** @param {Range} range */
function asHtml(range) {
  const copy = document.createElement("div");
  copy.append(range.cloneContents());
  for (const unseen of copy.querySelectorAll("button, [hidden], .code-head")) unseen.remove();
  return copy.innerHTML;
}
