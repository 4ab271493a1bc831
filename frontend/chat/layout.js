/** The sidebar, which on a narrow screen is a drawer, and the room left by a phone's keyboard. */

import { find } from "./dom.js";
import { keep, recall } from "./storage.js";

const narrow = matchMedia("(width < 52rem)");
const app = find("#app");

export function startLayout() {
  app.classList.toggle("is-collapsed", Boolean(recall("collapsed")));
  find("#open-sidebar").addEventListener("click", () => showSidebar(find("#close-sidebar")));
  find("#close-sidebar").addEventListener("click", hideSidebar);
  find("#scrim").addEventListener("click", hideSidebar);
  narrow.addEventListener("change", closeDrawer);
  visualViewport?.addEventListener("resize", fitAboveKeyboard);
}

/** @param {HTMLElement} focused */
export function showSidebar(focused) {
  setShown(true);
  focused.focus();
}

export function hideSidebar() {
  setShown(false);
  find("#open-sidebar").focus();
}

export function isDrawerOpen() {
  return app.classList.contains("has-drawer");
}

export function closeDrawer() {
  setDrawer(false);
}

/** @param {boolean} isShown */
function setShown(isShown) {
  if (narrow.matches) return setDrawer(isShown);
  app.classList.toggle("is-collapsed", !isShown);
  keep("collapsed", isShown ? null : true);
}

/** @param {boolean} isOpen */
function setDrawer(isOpen) {
  app.classList.toggle("has-drawer", isOpen);
  find("#main").inert = isOpen;
}

/** Safari lays its keyboard over the page, where other browsers shrink the page. */
function fitAboveKeyboard() {
  const isCovered = visualViewport?.scale === 1 &&
    visualViewport.height < document.documentElement.clientHeight - 1;
  app.style.height = isCovered ? `${visualViewport?.height}px` : "";
  if (isCovered) scrollTo(0, 0);
}
