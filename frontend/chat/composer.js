/** Where a message is written. Each chat has its own draft, kept until the server has the message. */

import { checkRoom, fileChip, joinWriting, readAttachment } from "./attachments.js";
import { closest, find } from "./dom.js";
import { showDraftSize } from "./outlook.js";
import { Problem, showProblem } from "./problem.js";
import { keep, namesLike, recall } from "./storage.js";
import { Textbox, touchOnly } from "./textbox.js";

/** @import { Attachment, Writing } from "./types.js" */
/** @typedef {{chat: string, id: string}} Attempt The ids under which a draft was sent, with no answer yet. */

const form = find("#composer");
const textbox = new Textbox(form);
const fileList = find("#attachments");
const sendButton = find("#send");
const stopButton = find("#stop");
/** @type {HTMLInputElement} */
const picker = find("#file-picker");

let place = "";
/** @type {Attachment[]} */
let files = [];
/** @type {Attempt | undefined} */
let attempt;
/** Where the unanswered messages that are back in the box are kept. @type {string[]} */
let recovered = [];

/**
 * @param {object} actions
 * @param {() => Promise<boolean>} actions.reachEnd
 * @param {(writing: Writing, attempt?: Attempt) => void} actions.send
 * @param {() => void} actions.stop
 * @param {() => void} actions.editLast
 */
export function startComposer({ reachEnd, send, stop, editLast }) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!joinWriting(writing())) textbox.element.focus();
    else if (await reachEnd() && joinWriting(writing())) send(writing(), attempt);
  });
  // Stop appears where Send was, so a double click on Send would land on it.
  stopButton.addEventListener("click", (event) => event.detail > 1 || stop());
  textbox.element.addEventListener("keydown", async (event) => {
    if (event.key !== "ArrowUp" || textbox.text) return;
    event.preventDefault();
    if (await reachEnd()) editLast();
  });
  find("#suggestions").addEventListener("click", (event) => {
    const text = closest(event, "button")?.textContent;
    if (text) takeBack(place, { text, files: [] });
    textbox.element.focus();
  });
}

/**
 * Messages that were sent and never answered come back, ahead of what was typed after them.
 * @param {string} key a chat's id, or "new"
 * @param {Record<"isOnItsWay" | "isStored", (id: string) => boolean>} fate
 */
export function showDraft(key, { isOnItsWay, isStored }) {
  for (const name of namesLike("sent:", key)) if (isStored(recall(name).attempt.id)) keep(name, null);
  place = key;
  recovered = namesLike("sent:", key).filter((name) => !isOnItsWay(recall(name).attempt.id));
  const sent = recovered.map(recall).sort((a, b) => a.at - b.at);
  const drafts = [...sent, recall(`draft:${key}`)].filter(Boolean);
  attempt = drafts.length === 1 ? drafts[0].attempt : undefined;
  show(joined(drafts));
}

/** The new chat has an id now, and what is being typed belongs to it. @param {string} key */
export function moveDraft(key) {
  keep(`draft:${place}`, null);
  place = key;
  save();
}

/** Empty the box, but keep the message: sent again after a reload, it is not paid for twice. @param {Attempt} sent */
export function handOver(sent) {
  forgetRecovered();
  keep(`draft:${place}`, null);
  keep(`sent:${sent.id}:${place}`, { ...writing(), attempt: sent, at: Date.now() });
  show(joined([]));
}

/** @param {string} key @param {string} id */
export function forgetSent(key, id) {
  keep(`sent:${id}:${key}`, null);
}

/** Put text into a draft, before anything typed since. @param {string} key @param {Writing} returned */
export function takeBack(key, returned) {
  if (key !== place) return keep(`draft:${key}`, joined([returned, recall(`draft:${key}`) ?? joined([])]));
  show(joined([returned, writing()]));
  save();
}

/** @param {Writing[]} drafts @returns {Writing} */
function joined(drafts) {
  const text = drafts.map((draft) => draft.text).filter(Boolean).join("\n\n");
  return { text, files: drafts.flatMap((draft) => draft.files) };
}

/** Once changed or sent again, they are part of the draft. */
function forgetRecovered() {
  for (const name of recovered.splice(0)) keep(name, null);
  attempt = undefined;
}

/** @param {boolean} isRunning */
export function showRunning(isRunning) {
  const hadFocus = document.activeElement === (isRunning ? sendButton : stopButton);
  sendButton.hidden = isRunning;
  stopButton.hidden = !isRunning;
  if (hadFocus) focusComposer();
}

/** Not on a phone, where the keyboard would cover the page. */
export function focusComposer() {
  if (!touchOnly.matches) textbox.element.focus({ preventScroll: true });
}

function writing() {
  return { text: textbox.text, files };
}

/** @param {Writing} draft */
function show(draft) {
  textbox.text = draft.text;
  showFiles(draft.files);
  showSize();
}

/** @param {Attachment[]} attached */
function showFiles(attached) {
  files = attached;
  fileList.hidden = !files.length;
  fileList.replaceChildren(...files.map(removableChip));
}

/** @param {Attachment} file */
function removableChip(file) {
  const chip = fileChip("attachment", file);
  find("button", chip).ariaDescription = file.name;
  find("button", chip).addEventListener("click", () => {
    showFiles(files.filter((other) => other !== file));
    save();
    focusComposer();
  });
  return chip;
}

function showSize() {
  const message = joinWriting(writing());
  form.classList.toggle("has-text", Boolean(message));
  showDraftSize(new Blob([message]).size);
}

function save() {
  forgetRecovered();
  keep(`draft:${place}`, textbox.text || files.length ? writing() : null);
  showSize();
}

/** @param {File[]} chosen */
async function attach(chosen) {
  const problems = [];
  for (const file of chosen) {
    try {
      const attachment = await readAttachment(file);
      checkRoom(writing(), attachment);
      showFiles([...files, attachment]);
      save();
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      problems.push(error.message);
    }
  }
  showProblem(problems.slice(0, 3).join("\n"));
  focusComposer();
}

/** @param {DragEvent} event */
function onDrag(event) {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  form.classList.toggle("is-drop-target", event.type === "dragover");
  if (event.type === "drop") attach([...event.dataTransfer.files]);
}

textbox.element.addEventListener("input", save);
textbox.element.addEventListener("paste", (event) => {
  const pasted = [...event.clipboardData?.files ?? []];
  // Office programs put a picture of the copied text beside the text.
  const isPictureOfText = pasted[0]?.type.startsWith("image/") && event.clipboardData?.getData("text/plain");
  if (!pasted.length || isPictureOfText) return;
  event.preventDefault();
  attach(pasted);
});
find("#attach").addEventListener("click", () => picker.click());
picker.addEventListener("change", () => {
  attach([...picker.files ?? []]);
  picker.value = "";
});
document.addEventListener("dragover", onDrag);
document.addEventListener("dragleave", onDrag);
document.addEventListener("drop", onDrag);
