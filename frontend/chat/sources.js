/** The pages that a reply cites, under the numbers that its text gives them. */

import { create, find } from "./dom.js";

/** @import { Source } from "./types.js" */

/** @param {HTMLElement} element @param {Source[]} sources */
export function showSources(element, sources) {
  element.hidden = !sources.length;
  find("ol", element).replaceChildren(...sources.map(itemFor));
}

/** A title can claim anything, so the host is shown beside it. @param {Source} source */
function itemFor({ number, url, title }) {
  const item = Object.assign(create("li"), { value: number });
  const isLink = /^https?:/i.test(url) && URL.canParse(url);
  const name = Object.assign(create(isLink ? "a" : "span", title || url), { dir: "auto" });
  item.append(name);
  if (isLink) Object.assign(name, { href: url, target: "_blank", rel: "noopener noreferrer" });
  if (isLink && title) item.append(" ", create("small", new URL(url).host));
  return item;
}
