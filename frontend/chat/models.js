/** The model picker, and the progress of a model that is not ready yet. */

import { find, part, setText } from "./dom.js";
import { togglePopover } from "./popups.js";
import { say } from "./start.js";

/** @import { Model } from "./types.js" */

const FEWEST_MODELS_TO_FILTER = 9;

const button = find("#open-models");
const list = find("#models");
/** @type {HTMLInputElement} */
const filter = find("#model-filter");
/** @type {HTMLProgressElement} */
const progress = find("#preparation-progress");

/** @type {Model[]} */
let models = [];
let chosen = 0;

/** @param {Model[]} offered the default first */
export function offerModels(offered) {
  models = offered;
}

/** The model that would answer. @param {number} id 0 for the default */
export function currentModel(id) {
  return models.find((model) => !model.preparation && (!id || model.id === id));
}

/** @param {number} id the chat's choice */
export function showModels(id) {
  chosen = id;
  setText(find("#model-name"), currentModel(id)?.label ?? say("noModel"));
  document.querySelector("#demo-notice")?.toggleAttribute("hidden", !currentModel(id)?.pretend);
  const preparation = models.find((model) => model.preparation)?.preparation;
  find("#preparation").hidden = !preparation || Boolean(id);
  if (!preparation) return;
  setText(find("#preparation-text"), describe(preparation));
  progress.hidden = preparation.state === "failed";
  if (preparation.progress) progress.value = preparation.progress;
  else progress.removeAttribute("value");
}

/** @param {(id: number) => void} onChoose @param {() => void} onOpen */
export function startModelPicker(onChoose, onOpen) {
  button.addEventListener("click", () => {
    filter.value = "";
    find("#model-search").hidden = models.length < FEWEST_MODELS_TO_FILTER;
    listModels(onChoose);
    togglePopover(find("#model-menu"), button, "end");
    onOpen();
  });
  filter.addEventListener("input", () => listModels(onChoose));
}

/** @param {(id: number) => void} onChoose */
function listModels(onChoose) {
  const matching = models.filter(({ label }) =>
    label.toLowerCase().includes(filter.value.trim().toLowerCase())
  );
  list.replaceChildren(...matching.map((model) => {
    const choice = part("model");
    find(".name", choice).textContent = model.label;
    find(".prices", choice).textContent = model.preparation ? describe(model.preparation) : model.prices;
    choice.ariaCurrent = String(model === currentModel(chosen));
    choice.toggleAttribute("disabled", Boolean(model.preparation));
    choice.addEventListener("click", () => onChoose(model.id));
    return choice;
  }));
}

/** @param {NonNullable<Model["preparation"]>} preparation */
function describe({ state, progress, detail }) {
  if (state === "failed") return say("preparationFailed", { reason: detail });
  return say(state === "downloading" ? "downloading" : "preparing", {
    percent: `${Math.floor(progress * 100)}%`,
  });
}
