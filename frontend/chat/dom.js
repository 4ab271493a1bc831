/**
 * @template {Element} [Found=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {Found}
 */
export function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!found) throw new Error(`The page has no ${selector}`);
  return /** @type {Found} */ (found);
}

/** A copy of one of the templates in parts.html. @param {string} name */
export function part(name) {
  /** @type {HTMLTemplateElement} */
  const template = find(`#${name}-part`);
  return /** @type {HTMLElement} */ (document.importNode(template.content, true).firstElementChild);
}

/** Writing the same text again would drop a selection in it. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @param {string} tag @param {string} [text] */
export function create(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

/** @param {Event} event @param {string} selector @returns {HTMLElement | null} */
export function closest(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/** Run `action` when `element` scrolls near the view, or is clicked. @param {HTMLElement} element @param {Element} root @param {() => void} action */
export function whenReached(element, root, action) {
  const onChange = (/** @type {IntersectionObserverEntry[]} */ entries) => {
    if (entries.at(-1)?.isIntersecting) action();
  };
  new IntersectionObserver(onChange, { root, rootMargin: "400px" }).observe(element);
  element.addEventListener("click", action);
}
