// The small parts that several views share.

import { byId, html } from "../canvas/dom.js";
import { icon } from "../canvas/icons.js";

const TOAST_MILLISECONDS = 7000;
let toastTimer = 0;
let count = 0;

export const newId = () => `part${++count}`;

/** Shows a sentence for a while, and has a screen reader say it. @param {string} text */
export function toast(text) {
  byId("toast").replaceChildren(html("p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), TOAST_MILLISECONDS);
}

/** Tells a screen reader of what others can see. @param {string} text */
export function announce(text) {
  byId("announcer").textContent = text;
}

/** An id or a port that is being typed is handed over only when its field is left. */
export function leaveField() {
  /** @type {HTMLElement | null} */ (document.activeElement)?.blur();
}

/** @param {string} text @param {() => unknown} onclick */
export function button(text, onclick, className = "") {
  return html("button", { type: "button", class: className, "data-key": text, onclick }, text);
}

/** @param {string} name @param {string} label @param {(event: MouseEvent) => unknown} onclick */
export function iconButton(name, label, onclick, key = label) {
  const attributes = { class: "bare", title: label, "aria-label": label, "data-key": key };
  return html("button", { type: "button", ...attributes, onclick }, icon(name));
}

/**
 * @param {[value: string, text: string][]} options
 * @param {string} chosen
 * @param {(value: string) => void} choose
 * @param {Record<string, string>} attributes
 */
export function select(options, chosen, choose, attributes) {
  const items = options.map(([value, text]) =>
    html("option", { value, selected: value === chosen }, text),
  );
  const element = html("select", attributes, ...items);
  element.addEventListener("change", () => choose(element.value));
  return element;
}

/** What stands between backticks is code. @param {string} text */
export function withCode(text) {
  const parts = text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
  return html("span", {}, ...parts);
}

/** A comment of the protos, which are in English. @param {string} text */
export function comment(text) {
  return html("span", { lang: "en" }, withCode(text));
}

/** @param {string} name @param {string} text */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/yaml" }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Makes tabs of the buttons in a `tablist`. Returns what shows the panel with a given id.
 * @param {HTMLElement} list
 * @param {(panel: string) => void} onShow
 */
export function tabs(list, onShow) {
  const all = [...list.querySelectorAll("button")];
  /** @param {HTMLElement} tab */
  const panelOf = (tab) => tab.getAttribute("aria-controls") ?? "";
  /** @param {string} panel */
  function show(panel) {
    for (const tab of all) {
      const isShown = panelOf(tab) === panel;
      tab.ariaSelected = String(isShown);
      tab.tabIndex = isShown ? 0 : -1;
      byId(panelOf(tab)).hidden = !isShown;
    }
    onShow(panel);
  }
  for (const [index, tab] of all.entries()) {
    tab.onclick = () => show(panelOf(tab));
    tab.onkeydown = ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const next = step && all.at((index + step) % all.length);
      if (!next) return;
      show(panelOf(next));
      next.focus();
    };
  }
  return show;
}

/**
 * Returns what tells whether any of its arguments is another than the last time.
 * A draft's parts are replaced and never changed, so that is how a view knows to redraw.
 */
export function watcher() {
  /** @type {unknown[]} */
  let last = [];
  return (/** @type {unknown[]} */ ...now) => {
    const hasChanged = now.some((each, index) => each !== last[index]);
    last = now;
    return hasChanged;
  };
}
