// Makes elements. Text only ever becomes a text node or an attribute, and never markup.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */
/** @typedef {Node | string | false | null | undefined} Child */

/**
 * An attribute such as `onclick` adds a listener.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @param {Child[]} children */
function present(children) {
  return /** @type {(Node | string)[]} */ (children.filter(Boolean));
}

/**
 * Replaces an element's children. The focus goes to the new one that has the same `data-key`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function replace(parent, ...children) {
  const active = document.activeElement;
  const key = parent.contains(active) && active?.getAttribute("data-key");
  parent.replaceChildren(...present(children));
  if (key) focusOn(parent, `[data-key="${CSS.escape(key)}"]`);
}

/** Returns whether there was such an element. @param {Element} parent @param {string} selector */
export function focusOn(parent, selector) {
  const found = /** @type {HTMLElement | null} */ (parent.querySelector(selector));
  found?.focus();
  return Boolean(found);
}

/**
 * Touches only the attributes that differ, so the browser repaints only what has changed.
 * @param {Element} element
 * @param {Record<string, string | number>} attributes
 */
export function update(element, attributes) {
  for (const name in attributes) {
    const value = String(attributes[name]);
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}

/** An element that the page's template has. @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** What the page holds in a `<script type="application/json">`. @param {string} id */
export function dataOf(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "null");
}
