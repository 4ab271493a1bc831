/** A chat's model, system prompt and answer length. The server stores them with the next message. */

import { find } from "./dom.js";
import { ignoreProblem, post } from "./http.js";
import { currentModel, offerModels, showModels, startModelPicker } from "./models.js";
import { draftBytes, showOutlook, whenDraftResizes } from "./outlook.js";
import { ask } from "./popups.js";
import { reviewRefusal } from "./refusal.js";
import { lengthProblem, say, start } from "./start.js";
import { keep, recall } from "./storage.js";

/** @import { Choices, Outlook } from "./types.js" */

/** @type {HTMLTextAreaElement} */
const system = find("#system");
/** @type {HTMLInputElement} */
const maxTokens = find("#max-tokens");
const settingsButton = find("#open-settings");

let place = "";
/** @type {Choices} */
let choices = { model: 0, system: "", max_tokens: 0 };
/** @type {() => {chat: string | null, after?: string | null}} */
let position = () => ({ chat: null });
let latestRequest = 0;

/** @param {typeof position} whereNextMessageGoes */
export function startChoices(whereNextMessageGoes) {
  position = whereNextMessageGoes;
  offerModels(start.models);
  whenDraftResizes(refreshOutlook);
  startModelPicker((model) => {
    keep("model", model);
    change({ model });
  }, refreshOutlook);
  settingsButton.addEventListener("click", editSettings);
  system.addEventListener("input", () => {
    system.setCustomValidity(lengthProblem(system.value, Number(system.dataset.limit)));
  });
}

/** A new chat starts on the model that was last chosen. @param {string} key @param {Choices} [stored] */
export function showChoices(key, stored) {
  const model = currentModel(recall("model") ?? 0) ? recall("model") ?? 0 : 0;
  place = key;
  choices = recall(`choices:${key}`) ?? stored ?? { model, system: "", max_tokens: 0 };
  show();
}

export function currentChoices() {
  return choices;
}

/** @param {string} key @param {Choices} sent */
export function forgetSentChoices(key, sent) {
  if (JSON.stringify(recall(`choices:${key}`)) === JSON.stringify(sent)) keep(`choices:${key}`, null);
}

/** @param {string} key */
export function moveChoices(key) {
  keep(`choices:${key}`, recall(`choices:${place}`));
  keep(`choices:${place}`, null);
  place = key;
}

export async function refreshOutlook() {
  const request = ++latestRequest;
  /** @type {Outlook | undefined} */
  const outlook = await post("/outlook/", { ...position(), ...choices, draft_bytes: draftBytes }).catch(
    ignoreProblem,
  );
  if (!outlook || request !== latestRequest) return;
  offerModels(outlook.models);
  show();
  showOutlook(outlook, Boolean(currentModel(choices.model)?.pretend));
  reviewRefusal(outlook, currentModel(choices.model));
}

function show() {
  showModels(choices.model);
  settingsButton.classList.toggle("is-set", Boolean(choices.system || choices.max_tokens));
}

/** @param {Partial<Choices>} changed */
function change(changed) {
  choices = { ...choices, ...changed };
  keep(`choices:${place}`, choices);
  show();
  refreshOutlook();
}

async function editSettings() {
  const cap = currentModel(choices.model)?.output_cap;
  system.value = choices.system;
  system.setCustomValidity("");
  maxTokens.value = String(Math.min(choices.max_tokens, cap ?? Infinity) || "");
  maxTokens.max = maxTokens.placeholder = String(cap ?? "");
  find("#cap-help").textContent = cap ? say("capHelp", { limit: cap }) : "";
  if (await ask(find("#settings-dialog"))) {
    change({ system: system.value.trim(), max_tokens: Number(maxTokens.value) });
  }
}
