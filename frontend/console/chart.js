const COLUMN = ".plot [tabindex]";

/**
 * Shows a column's figures on hover or focus, and moves between columns with the arrow keys.
 * @param {HTMLElement} chart
 */
export function explainChart(chart) {
  const tip = Object.assign(document.createElement("div"), {
    className: "tip",
    hidden: true,
    ariaHidden: "true",
  });
  chart.append(tip);

  /** @param {Event} event */
  function show({ target }) {
    const column = target instanceof Element ? target.closest(COLUMN) : null;
    tip.hidden = !column;
    if (!column) return;
    tip.textContent = column.ariaLabel;
    const box = column.getBoundingClientRect();
    const frame = chart.getBoundingClientRect();
    const toTheRight = box.right - frame.left + 8;
    const fits = toTheRight + tip.offsetWidth <= frame.width;
    tip.style.left = `${fits ? toTheRight : Math.max(0, box.left - frame.left - tip.offsetWidth - 8)}px`;
  }

  for (const type of ["pointerover", "focusin"]) chart.addEventListener(type, show);
  for (const type of ["pointerleave", "focusout"]) chart.addEventListener(type, () => tip.hidden = true);
  chart.addEventListener("keydown", moveFocus);
}

/** @param {KeyboardEvent} event */
function moveFocus({ key, target }) {
  if (!(target instanceof SVGElement)) return;
  const next = { ArrowLeft: target.previousElementSibling, ArrowRight: target.nextElementSibling }[key];
  if (!(next instanceof SVGElement && next.matches(COLUMN))) return;
  [target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}
