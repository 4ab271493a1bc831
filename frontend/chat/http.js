import { Problem } from "./problem.js";
import { say, start } from "./start.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Fields */

export class Gone extends Problem {}

const CONNECTIONS_PER_HOST = 6;
const DEAD_AFTER_MS = 2_000;
let suspectConnections = 0;
/** @type {Set<AbortController>} */
const unanswered = new Set();

/** What killed the socket may have killed the kept-alive connections, on which a request hangs for minutes. */
export function suspectKeptConnections() {
  suspectConnections = CONNECTIONS_PER_HOST;
  for (const attempt of unanswered) attempt.abort();
}

/** @param {string} path @param {Fields} [fields] */
export function get(path, fields = {}) {
  const query = String(encoded(fields));
  return read(fetchPastDeadConnections(query ? `${path}?${query}` : path));
}

/** It may be repeated, so twice must equal once. @param {string} path @param {Fields} [fields] */
export function post(path, fields = {}) {
  const headers = { "X-CSRFToken": start.csrf_token };
  return read(fetchPastDeadConnections(path, { method: "POST", body: encoded(fields), headers }));
}

/** For what is fetched unasked, and will be fetched again after a reconnect. @param {unknown} error */
export function ignoreProblem(error) {
  if (!(error instanceof Problem)) throw error;
}

/** @param {Fields} fields */
function encoded(fields) {
  const given = Object.entries(fields).filter(([, value]) => value);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
}

/** @param {Promise<Response>} request @returns {Promise<any>} JSON, or a fragment's HTML */
async function read(request) {
  const response = await request.catch(unreachable);
  if (response.status === 404) throw new Gone(say("gone"));
  if (response.redirected || response.status === 403) throw new Problem(say("expired"));
  if (!response.ok) throw new Problem(say("serverError"));
  const isJson = response.headers.get("Content-Type")?.includes("json");
  return (isJson ? response.json() : response.text()).catch(unreachable);
}

/**
 * Aborting a request closes its connection, so the next try takes another.
 * @param {string} url @param {RequestInit} [options]
 */
async function fetchPastDeadConnections(url, options) {
  while (true) {
    const attempt = new AbortController();
    const giveUp = () => {
      suspectConnections--;
      attempt.abort();
    };
    const timer = suspectConnections > 0 ? setTimeout(giveUp, DEAD_AFTER_MS) : undefined;
    unanswered.add(attempt);
    try {
      return await fetch(url, { ...options, signal: attempt.signal });
    } catch (error) {
      if (!attempt.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
      unanswered.delete(attempt);
    }
  }
}

/** @returns {never} */
function unreachable() {
  throw new Problem(say("unreachable"));
}
