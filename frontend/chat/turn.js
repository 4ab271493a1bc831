import { find, part, setText } from "./dom.js";
import { LiveText } from "./live-text.js";
import { showQuestion } from "./question.js";
import { showSources } from "./sources.js";
import { numbers, say } from "./start.js";

/** @import { Cost, Frame, Turn } from "./types.js" */

const CAN_CONTINUE = ["stopped", "truncated", "abandoned", "failed"];

/** A message and its reply, on the page. */
export class TurnView {
  element = part("turn");
  question = find(".question", this.element);
  answer = new LiveText(this.find("[data-answer]"));
  #reasoning = new LiveText(this.find(".reasoning .prose"));
  /** Reasoning is drawn only once it is unfolded. */
  #thoughts = "";
  #waiting = "";
  #updates = 0;
  /** @type {Turn} */
  turn;

  /** @param {Turn} turn */
  constructor(turn) {
    this.turn = turn;
    this.element.dataset.turn = turn.id;
    showQuestion(this.question, turn.prompt);
    this.find(".reasoning").addEventListener("toggle", () => this.#showReasoning());
    this.replace(turn);
  }

  get isStreaming() {
    return this.turn.status === "streaming";
  }

  /** @param {string} selector */
  find(selector) {
    return find(selector, this.element);
  }

  /** Show the turn as stored. A running reply's stored text lags behind. @param {Turn} turn */
  replace(turn) {
    if (turn.status !== "streaming") this.answer.set(turn.answer);
    else this.answer.preview(turn.answer);
    this.#thoughts = turn.reasoning ?? "";
    this.#showReasoning();
    this.update(turn);
  }

  /** Text arrives from the start again after this. @param {Frame} frame */
  begin({ answer, model, pretend, trimmed, lowered_cap }) {
    this.#thoughts = "";
    this.#reasoning.rewind();
    this.answer.rewind();
    this.answer.append(answer);
    this.update({ status: "streaming", model, pretend, trimmed, lowered_cap, notice: "" }, this.#waiting);
  }

  /** @param {Frame} frame a `delta`, `reasoning` or `retract` */
  append({ type, text, cost, seq }) {
    const hadBegun = type !== "retract" && Boolean(type === "delta" ? this.answer.text : this.#thoughts);
    // A numbered frame follows all that was sent again, which lacks whatever was retracted meanwhile.
    if (seq) this.answer.cut();
    if (type === "delta") this.answer.append(text);
    else if (type === "retract") this.answer.set(text);
    else this.#think(text);
    if (cost) this.#showCost({ label: this.turn.pretend ? say("pretend", { amount: cost }) : cost });
    if (!hadBegun || this.#waiting) this.update({});
  }

  /** @param {Frame} frame */
  wait({ seconds, message }) {
    this.update({}, seconds ? say("waiting", { seconds: Math.ceil(seconds) }) : message);
  }

  /** @param {Partial<Turn>} changes @param {string} [waiting] */
  update(changes, waiting = "") {
    const turn = Object.assign(this.turn, changes);
    this.#waiting = waiting;
    this.#finishDrawing();
    const reply = this.find(".reply");
    reply.dataset.replyStatus = turn.status;
    reply.classList.toggle("is-awaited", this.isStreaming && !this.answer.text && !this.#thoughts);
    setText(this.find(".model"), turn.model ?? "");
    if (turn.cost) this.#showCost(turn.cost);
    this.#showReasoningSummary();
    this.#showEnding();
    if (changes.sources) showSources(this.find(".sources"), changes.sources);
    this.#showRemarks();
    this.#showStepper();
  }

  /** A reply is busy until it has ended and all of it is drawn, formulas and colours included. */
  async #finishDrawing() {
    const [reply, update] = [this.find(".reply"), ++this.#updates];
    reply.ariaBusy = "true";
    if (this.isStreaming) return;
    await Promise.all([this.answer.finish(), this.#reasoning.finish()]);
    if (update === this.#updates) reply.ariaBusy = "false";
  }

  /** @param {string} text */
  #think(text) {
    this.#thoughts += text;
    if (this.find(".reasoning").hasAttribute("open")) this.#reasoning.append(text);
  }

  #showReasoning() {
    if (!this.find(".reasoning").hasAttribute("open")) return;
    this.#reasoning.set(this.#thoughts);
    if (!this.isStreaming) this.#reasoning.finish();
  }

  #showReasoningSummary() {
    const milliseconds = this.turn.reasoning_ms ?? null;
    const isThinking = this.isStreaming && !this.answer.text;
    const seconds = Math.max(0.1, Number(((milliseconds ?? 0) / 1000).toFixed(1)));
    const finished = milliseconds === null ? say("reasoning") : say("thought", { seconds });
    this.find(".reasoning").hidden = !this.#thoughts;
    this.find(".reasoning").classList.toggle("is-thinking", isThinking);
    setText(this.find(".reasoning summary span"), isThinking ? say("thinking") : finished);
  }

  #showEnding() {
    const { status, notice = "", detail = "" } = this.turn;
    const hasText = Boolean(this.answer.text.trim());
    setText(this.find(".notice"), notice);
    setText(this.find(".detail"), detail);
    setText(this.find(".left-out"), hasText || this.isStreaming ? "" : say("leftOut"));
    this.find(".ending").hidden = !notice && status !== "failed";
    this.find("[data-do=continue]").hidden = !hasText || !CAN_CONTINUE.includes(status);
    this.find("[data-do=retry]").hidden = status !== "failed";
    this.find("[data-do=regenerate]").hidden = this.isStreaming || status === "failed";
    this.find("[data-do=copy]").hidden = this.isStreaming || !hasText;
  }

  #showRemarks() {
    const { trimmed, lowered_cap, cost } = this.turn;
    const remarks = [
      this.#waiting,
      trimmed && say("trimmed", { count: trimmed }),
      lowered_cap && say("loweredCap", { count: lowered_cap }),
      cost?.note,
    ];
    setText(this.find(".remarks"), remarks.filter(Boolean).join(" "));
  }

  #showStepper() {
    const { id, siblings = [id] } = this.turn;
    const [number, count] = [siblings.indexOf(id) + 1, siblings.length];
    this.find(".stepper").hidden = count < 2 || this.isStreaming;
    this.find(".stepper").ariaLabel = say("version", { number, count });
    setText(this.find(".stepper span"), `${number}/${count}`);
    this.find("[data-do=previous]").toggleAttribute("disabled", number === 1);
    this.find("[data-do=next]").toggleAttribute("disabled", number === count);
  }

  /** @param {Cost} cost */
  #showCost({ label, input_tokens, output_tokens, tokens_are_estimated }) {
    const [input, output] = [input_tokens, output_tokens].map((count) =>
      (tokens_are_estimated ? "≈\u00a0" : "") + numbers.format(count ?? 0)
    );
    const hasCounts = input_tokens || output_tokens;
    setText(this.find("[data-cost]"), label);
    setText(this.find(".tokens"), hasCounts ? `· ${say("tokens", { input, output })}` : "");
    this.find(".cost").classList.add("has-figure");
  }
}
