/** Links, the Back button and keyboard shortcuts. */

import { focusComposer } from "./composer.js";
import { visit } from "./current.js";
import { closest, find } from "./dom.js";
import { isBusy } from "./frames.js";
import { clearSearch } from "./history.js";
import { Gone } from "./http.js";
import { closeDrawer, hideSidebar, isDrawerOpen, showSidebar } from "./layout.js";
import { isPopupOpen } from "./popups.js";
import { showProblem } from "./problem.js";
import { stop } from "./sending.js";
import { belongsToIme } from "./textbox.js";

const CHAT_PATH = /^\/(c\/[\da-f-]{36}\/)?$/;

export function startNavigation() {
  document.addEventListener("click", onClick);
  document.addEventListener("keydown", onKey);
  addEventListener("popstate", () => go(location.href));
  // Chats that came from localhost have arrived, so the address has no more use for its token.
  const address = new URL(location.href);
  address.searchParams.delete("handover");
  history.replaceState(null, "", address);
}

/** @param {string} url @param {"push"} [entry] */
async function go(url, entry) {
  closeDrawer();
  showProblem("");
  focusComposer();
  try {
    await visit(url, entry);
  } catch (error) {
    if (error instanceof Gone && !entry) await visit("/", "replace");
    throw error;
  }
}

/** @param {MouseEvent} event */
function onClick(event) {
  const link = closest(event, "a[href]:not([download], .prose a)");
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  // Leaving the page would stop the replies that it listens to.
  if (!CHAT_PATH.test(link.pathname)) return void (link.target = isBusy() ? "_blank" : "");
  event.preventDefault();
  if (!link.matches("[href^='#']")) return void go(link.href, "push");
  closeDrawer();
  find(link.hash).focus();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  if (belongsToIme(event) || isPopupOpen()) return;
  if (event.key === "Escape") return onEscape(event);
  if (!event.ctrlKey && !event.metaKey) return;
  const shortcut = `${event.shiftKey ? "Shift+" : ""}${event.key.toUpperCase()}`;
  if (shortcut === "K") showSidebar(find("#search"));
  else if (shortcut === "Shift+O") go("/", "push");
  else return;
  event.preventDefault();
}

/** One press does one thing, and stopping a reply comes last. @param {KeyboardEvent} event */
function onEscape(event) {
  // A key that is held after it closed something repeats.
  if (event.repeat) return;
  if (closest(event, "#sidebar") && clearSearch()) {
    event.preventDefault();
    find("#search").focus();
  } else if (isDrawerOpen()) hideSidebar();
  else if (closest(event, "#search")) find("#message").focus();
  else stop();
}
