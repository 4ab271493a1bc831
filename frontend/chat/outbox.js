import { connection } from "./connection.js";

/**
 * @typedef {object} Sending
 * @property {import("./types.js").Frame} frame
 * @property {() => void} onAccepted
 * @property {() => void} onReturned it was refused or withdrawn, and nothing was stored
 * @property {boolean} [hasLeft]
 */

/** Sends that the server has not answered, by id. Repeating one is harmless. @type {Map<string, Sending>} */
const sendings = new Map();
/** Chats whose Stop the server has not answered. @type {Set<string>} */
const stops = new Set();

/** @param {Sending} sending */
export function send(sending) {
  sendings.set(sending.frame.id, sending);
  stops.delete(sending.frame.chat);
  sending.hasLeft = connection.send(sending.frame);
  connection.wake();
}

/** @param {string} chat */
export function stop(chat) {
  const waiting = waitingIn(chat);
  if (waiting && !waiting.hasLeft) return settle(waiting.frame.id, false);
  stops.add(chat);
  connection.send({ type: "stop", chat });
  connection.wake();
}

/** @param {string} id @param {boolean} isAccepted */
export function settle(id, isAccepted) {
  const sending = sendings.get(id);
  sendings.delete(id);
  if (isAccepted) sending?.onAccepted();
  else sending?.onReturned();
}

export function returnAll() {
  for (const id of sendings.keys()) settle(id, false);
}

/** Nothing runs in that chat any more. @param {string} chat */
export function forgetStop(chat) {
  stops.delete(chat);
}

export function sendAgain() {
  for (const sending of sendings.values()) sending.hasLeft = connection.send(sending.frame);
  for (const chat of stops) connection.send({ type: "stop", chat });
}

/** @param {string | null | undefined} chat */
export function waitingIn(chat) {
  return [...sendings.values()].find((sending) => sending.frame.chat === chat);
}

/** @param {string} id */
export function has(id) {
  return sendings.has(id);
}

export function isEmpty() {
  return !sendings.size;
}
