// The list that drops from a text field: the organisation's names, and what an expression can read.

/** @import { Field } from "./types.js" */

import { byId, html } from "../canvas/dom.js";
import { expressionsIn } from "./references.js";
import { ask } from "./server.js";

/** @typedef {{ names: string[], filters: string[] }} Vocabulary */
/** What choosing it writes, in place of the text from `start` to `end`. @typedef {{ text: string, start: number, end: number, meaning?: string }} Suggestion */

const MOST = 60;
const DURATIONS = ["1s", "30s", "5m", "1h", "1d", "7d"];
const TALLEST = 220;
/** @type {Map<string, Promise<string[]>>} */
const lists = new Map();
// Something may have been added in another tab.
addEventListener("focus", () => lists.clear());

/** @param {Field} field */
export const hasDropDown = (field) => Boolean(field.offers || field.examples);

/** @param {Field} field @returns {Promise<string[]>} */
async function offersFor({ offers, syntax }) {
  if (!offers) return syntax === "duration" ? DURATIONS : [];
  const list = lists.get(offers) ?? ask("offers", { name: offers });
  lists.set(offers, list);
  return list.catch(() => {
    lists.delete(offers);
    return [];
  });
}

/** Those that begin so come first. @param {string[]} names @param {string} typed */
function matching(names, typed) {
  const wanted = typed.toLowerCase();
  const found = names.filter((name) => name.toLowerCase().includes(wanted) && name !== typed);
  /** @param {string} name */
  const rank = (name) => Number(!name.toLowerCase().startsWith(wanted));
  return found.sort((a, b) => rank(a) - rank(b)).slice(0, MOST);
}

/**
 * @param {HTMLTextAreaElement} input
 * @param {Field} field
 * @param {() => Promise<Vocabulary>} read
 * @param {boolean} isAskedFor By a click or a key, and not just by typing.
 * @returns {Promise<Suggestion[]>}
 */
async function suggestionsFor({ value, selectionStart: caret }, field, read, isAskedFor) {
  const open = [...expressionsIn(value)].find(([start, end]) => start + 2 <= caret && caret < end);
  if (field.syntax === "expression" || (field.syntax && open)) {
    const [before, typed] = /(?:\|\s*)?([\w.]*)$/.exec(value.slice(0, caret)) ?? ["", ""];
    const isAtStart = /(^|\{\{|\|)\s*$/.test(value.slice(0, caret));
    if (!(typed || isAtStart || isAskedFor) || /^\d/.test(typed)) return [];
    const { names, filters } = await read();
    const closing = open?.[1] === Infinity ? " }}" : "";
    const place = { start: caret - typed.length, end: caret };
    const found = before.startsWith("|") ? filters : names;
    if (found.includes(typed) && !isAskedFor) return [];
    return matching(found, typed).map((name) => ({ text: name + closing, ...place }));
  }
  if (field.examples && isAskedFor)
    return field.examples.map(([text, meaning]) => ({
      text,
      meaning,
      start: 0,
      end: value.length,
    }));
  const offers = await offersFor(field);
  const fitting =
    isAskedFor && offers.includes(value) ? offers.slice(0, MOST) : matching(offers, value);
  const whole = fitting.map((text) => ({ text, start: 0, end: value.length }));
  if (!(field.syntax && isAskedFor) || (value && offers.length)) return whole;
  const { names } = await read();
  const inBraces = names.map((name) => ({ text: `{{ ${name} }}`, start: caret, end: caret }));
  return [...whole, ...inBraces.slice(0, MOST)];
}

/**
 * @param {HTMLTextAreaElement} input
 * @param {Field} field
 * @param {() => Promise<Vocabulary>} vocabulary
 */
export function complete(input, field, vocabulary) {
  const list = byId("completions");
  /** @type {Suggestion[]} */
  let shown = [];
  /** @type {Promise<Vocabulary> | undefined} */
  let known;
  let [active, turn] = [-1, 0];
  const read = () => {
    known ??= vocabulary().catch(() => ({ names: [], filters: [] }));
    return known;
  };

  function close() {
    [shown, list.hidden] = [[], true];
    turn++;
    input.removeAttribute("aria-activedescendant");
  }

  /** @param {boolean} isAskedFor */
  async function open(isAskedFor) {
    close();
    const mine = turn;
    const found = await suggestionsFor(input, field, read, isAskedFor);
    if (mine !== turn || !found.length || document.activeElement !== input) return;
    shown = found;
    const options = shown.map((each, index) => {
      const attributes = { role: "option", id: `completion${index}`, onclick: () => choose(each) };
      const meaning = each.meaning && html("small", {}, each.meaning);
      return html("li", attributes, meaning, each.text.replace(/^([^{].*) }}$/, "$1"));
    });
    list.replaceChildren(...options);
    const { left, top, bottom, width } = input.getBoundingClientRect();
    const fits = bottom + TALLEST < innerHeight;
    const edges = fits ? [`${bottom + 4}px`, "auto"] : ["auto", `${innerHeight - top + 4}px`];
    Object.assign(list.style, {
      left: `${left}px`,
      width: `${width}px`,
      top: edges[0],
      bottom: edges[1],
    });
    list.hidden = false;
    // It would not move with its field.
    byId("properties").onwheel = close;
    activate(isAskedFor ? -1 : 0);
  }

  /** @param {number} index */
  function activate(index) {
    active = index;
    for (const [each, option] of [...list.children].entries())
      option.ariaSelected = `${each === index}`;
    if (index < 0) return;
    input.setAttribute("aria-activedescendant", `completion${index}`);
    list.children[index].scrollIntoView({ block: "nearest" });
  }

  /** @param {Suggestion} suggestion */
  function choose({ text, start, end }) {
    input.setRangeText(text, start, end, "end");
    input.dispatchEvent(new Event("input", { bubbles: true }));
    close();
  }

  input.ariaAutoComplete = "list";
  input.setAttribute("aria-controls", list.id);
  // A press on the list must leave the focus in the field.
  list.onmousedown = (event) => event.preventDefault();
  input.addEventListener("input", () => open(false));
  input.addEventListener("click", () => (hasDropDown(field) || !input.value.trim()) && open(true));
  input.addEventListener("blur", () => {
    known = undefined;
    close();
  });
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key] ?? 0;
    const isAtEnd = input.selectionStart === input.value.length;
    if (shown.length && step)
      activate(active < 0 ? 0 : (active + step + shown.length) % shown.length);
    else if (shown[active] && event.key === "Enter") choose(shown[active]);
    else if (shown.length && event.key === "Escape") close();
    else if ((step > 0 && isAtEnd) || (event.ctrlKey && event.key === " ")) open(true);
    else return void (/^(Arrow|Home|End)/.test(event.key) && close());
    event.preventDefault();
    event.stopImmediatePropagation();
  });
}
