import { suspectKeptConnections } from "./http.js";

/** @import { Frame } from "./types.js" */

const CLOSED_TAB = 1000;
const GAVE_UP = 4000;
const IDENTITY_CHANGED = 4401;
const REFUSED = 4403;

// While a reply runs, a dead connection must be replaced within the server's grace period.
const QUIET_MS = { busy: 2_000, idle: 20_000 };
const PONG_MS = 4_000;
// The news of a sign-in can come before the other tab has its cookie.
const NEW_COOKIE_MS = 1_000;
const HANDSHAKE_MS = 8_000;
const SLOWEST_CHARACTERS_PER_MS = 10;
const RETRY_MS = [100, 400, 800, 1_000, 1_000, 1_000, 1_000, 1_500, 2_000, 3_000, 4_000, 5_000];

/**
 * @typedef {object} Listener
 * @property {(frame: Frame) => void} onFrame
 * @property {(state: "open" | "reconnecting" | "refused") => void} onState
 * @property {() => boolean} isBusy
 */

/** The tab's one socket. It notices when it is dead, and comes back. */
class Connection {
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Listener | null} */
  #listener = null;
  #failures = 0;
  #retry = 0;
  #heardAt = 0;
  #answerDueAt = Infinity;
  #uploadedAt = 0;
  isRefused = false;

  /** @param {Listener} listener */
  open(listener) {
    this.#listener = listener;
    this.#connect();
    setInterval(() => this.#checkPulse(), 500);
    addEventListener("pagehide", () => this.#close(CLOSED_TAB));
    addEventListener("pageshow", () => this.wake());
    addEventListener("online", () => this.wake());
    document.addEventListener("visibilitychange", () => document.hidden || this.wake());
  }

  /** @param {Frame} frame @returns {boolean} whether it left, which is not to say that it arrived */
  send(frame) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return false;
    const text = JSON.stringify(frame);
    this.#socket.send(text);
    // A ping waits behind a long message.
    this.#uploadedAt = Math.max(this.#uploadedAt, performance.now()) +
      text.length / SLOWEST_CHARACTERS_PER_MS;
    return true;
  }

  /** Skip the rest of the wait before the next attempt. */
  wake() {
    if (!this.#socket) this.#connect();
  }

  #connect() {
    clearTimeout(this.#retry);
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/chat/`);
    this.#socket = socket;
    this.isRefused = false;
    this.#uploadedAt = 0;
    this.#answerDueAt = performance.now() + HANDSHAKE_MS;
    socket.onopen = () => {
      this.#listener?.onState("open");
      this.#ping();
    };
    socket.onmessage = (event) => {
      this.#failures = this.#uploadedAt = 0;
      this.#heardAt = performance.now();
      this.#answerDueAt = Infinity;
      this.#listener?.onFrame(JSON.parse(event.data));
    };
    socket.onclose = (event) => this.#lose(event.code);
  }

  #ping() {
    this.send({ type: "ping" });
    this.#answerDueAt = this.#uploadedAt + PONG_MS;
  }

  #checkPulse() {
    if (!this.#socket) return;
    const now = performance.now();
    const quiet = this.#listener?.isBusy() ? QUIET_MS.busy : QUIET_MS.idle;
    if (now > this.#answerDueAt) this.#lose(GAVE_UP);
    else if (this.#answerDueAt === Infinity && now - this.#heardAt > quiet) this.#ping();
  }

  /** @param {number} code */
  #lose(code) {
    this.#close(GAVE_UP);
    if (code === IDENTITY_CHANGED) return void setTimeout(() => location.reload(), NEW_COOKIE_MS);
    this.isRefused = code === REFUSED;
    this.#listener?.onState(this.isRefused ? "refused" : "reconnecting");
    if (this.isRefused) return;
    if (this.#failures === 0) suspectKeptConnections();
    const wait = RETRY_MS[Math.min(this.#failures++, RETRY_MS.length - 1)];
    this.#retry = window.setTimeout(() => this.#connect(), wait * (0.75 + Math.random() / 2));
  }

  /** @param {number} code */
  #close(code) {
    clearTimeout(this.#retry);
    const socket = this.#socket;
    this.#socket = null;
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close(code);
  }
}

export const connection = new Connection();
