import { labels } from "./labels.js";

const CONFIRMATION_MS = 2_000;

/** @param {() => string} currentText */
export function copyButton(currentText) {
  const button = Object.assign(document.createElement("button"), {
    type: "button",
    textContent: labels.copy,
  });
  let timer = 0;
  button.addEventListener("click", async () => {
    button.ariaLive = "polite";
    try {
      await navigator.clipboard.writeText(currentText());
      button.textContent = labels.copied;
    } catch {
      button.textContent = labels.copyFailed;
    }
    clearTimeout(timer);
    timer = window.setTimeout(() => {
      button.ariaLive = null;
      button.textContent = labels.copy;
    }, CONFIRMATION_MS);
  });
  return button;
}
