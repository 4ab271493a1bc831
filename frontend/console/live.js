const INTERVAL_MS = 1000;

/**
 * Keeps the list of streaming replies current while the tab is showing.
 * @param {HTMLFormElement} form
 */
export async function followLiveReplies(form) {
  const lost = /** @type {HTMLElement} */ (document.querySelector("[data-live-lost]"));
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    if (document.hidden) continue;
    const fresh = await fetchRows(form.dataset.live ?? "");
    lost.hidden = fresh !== null;
    if (fresh) update(form, fresh);
  }
}

/** @param {string} url */
async function fetchRows(url) {
  try {
    const response = await fetch(url, { redirect: "error", signal: AbortSignal.timeout(10_000) });
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

/**
 * Changes only the cells that differ, so that a Stop button keeps its focus.
 * @param {HTMLFormElement} form
 * @param {Document} fresh
 */
function update(form, fresh) {
  form.querySelector("[data-live-summary]")?.replaceWith(...fresh.querySelectorAll("[data-live-summary]"));
  const body = /** @type {HTMLElement} */ (form.querySelector("tbody"));
  for (const row of body.querySelectorAll("tr")) {
    const current = fresh.getElementById(row.id);
    if (current) updateCells(row, current);
    // Under the pointer, closing the gap would slide another reply's Stop beneath it.
    else if (body.matches(":hover")) markEnded(row);
    else row.remove();
    current?.remove();
  }
  body.append(...fresh.querySelectorAll("tbody tr"));
}

/**
 * @param {HTMLElement} row
 * @param {HTMLElement} current
 */
function updateCells(row, current) {
  [...current.children].forEach((cell, place) => {
    if (!cell.isEqualNode(row.children[place])) row.children[place].replaceWith(cell);
  });
}

/** @param {HTMLElement} row */
function markEnded(row) {
  const stop = row.querySelector("button");
  if (stop) Object.assign(stop, { disabled: true, textContent: "Ended" });
}
