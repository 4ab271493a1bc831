import { Problem } from "./problem.js";
import { say, start } from "./start.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Fields */

export class Gone extends Problem {}

const CONNECTIONS_PER_HOST = 6;
const DEAD_AFTER_MS = 2_000;
let suspectConnections = 0;

/** What killed the socket may have killed the kept-alive connections, on which a request hangs for minutes. */
export function suspectKeptConnections() {
  suspectConnections = CONNECTIONS_PER_HOST;
}

/** @param {string} path @param {Fields} [fields] */
export function get(path, fields = {}) {
  const query = String(encoded(fields));
  return read(getPastDeadConnections(query ? `${path}?${query}` : path));
}

/** @param {string} path @param {Fields} [fields] */
export function post(path, fields = {}) {
  const headers = { "X-CSRFToken": start.csrf_token };
  return read(fetch(path, { method: "POST", body: encoded(fields), headers }));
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

/** Aborting a request closes its connection, so the next try takes another. @param {string} url */
async function getPastDeadConnections(url) {
  for (; suspectConnections > 0; suspectConnections--) {
    const attempt = new AbortController();
    const timer = setTimeout(() => attempt.abort(), DEAD_AFTER_MS);
    try {
      return await fetch(url, { signal: attempt.signal });
    } catch (error) {
      if (!attempt.signal.aborted) throw error;
    } finally {
      clearTimeout(timer);
    }
  }
  return fetch(url);
}

/** @returns {never} */
function unreachable() {
  throw new Problem(say("unreachable"));
}
