import { Problem } from "./problem.js";
import { say, start } from "./start.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Fields */

export class Gone extends Problem {}

/** @param {string} path @param {Fields} [fields] */
export function get(path, fields = {}) {
  const query = String(encoded(fields));
  return request(query ? `${path}?${query}` : path, {});
}

/** @param {string} path @param {Fields} [fields] */
export function post(path, fields = {}) {
  return request(path, {
    method: "POST",
    body: encoded(fields),
    headers: { "X-CSRFToken": start.csrf_token },
  });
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

/** @param {string} url @param {RequestInit} options @returns {Promise<any>} JSON, or a fragment's HTML */
async function request(url, options) {
  const response = await fetch(url, options).catch(unreachable);
  if (response.status === 404) throw new Gone(say("gone"));
  if (response.redirected || response.status === 403) throw new Problem(say("expired"));
  if (!response.ok) throw new Problem(say("serverError"));
  const isJson = response.headers.get("Content-Type")?.includes("json");
  return (isJson ? response.json() : response.text()).catch(unreachable);
}

/** @returns {never} */
function unreachable() {
  throw new Problem(say("unreachable"));
}
