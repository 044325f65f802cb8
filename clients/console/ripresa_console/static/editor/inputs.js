// The controls that hold one value. `form.js` puts them together.

/** @import { Vocabulary } from "./completion.js" */
/** @import { Field } from "./types.js" */

import { html } from "../canvas/dom.js";
import { complete, hasDropDown } from "./completion.js";
import { toJson } from "./json.js";
import { t } from "./opening.js";
import { select } from "./widgets.js";

/**
 * @typedef {object} Binding
 * @property {Field} field
 * @property {string} path As findings name it.
 * @property {any} value
 * @property {(value: any) => void} set With `undefined` to leave it out.
 * @property {Record<string, string>} attributes Those that name and describe the control.
 * @property {() => Promise<Vocabulary>} vocabulary
 */

// Enter begins a new line in these. In the others that takes Shift too.
const LONG = ["description", "body", "message"];

/** For a browser that cannot size a field to its text. @param {string} text */
const rowsFor = (text) => Math.min(text.split("\n").length + Math.floor(text.length / 40), 10);

/** @param {string} text @param {Record<string, string>} attributes */
export function textArea(text, attributes) {
  const plain = { spellcheck: "false", autocapitalize: "none", autocomplete: "off" };
  return html("textarea", { rows: rowsFor(text), ...plain, ...attributes }, text);
}

/** @param {Binding} binding @param {string} text */
function completing({ field, attributes, vocabulary }, text) {
  const input = textArea(text, {
    ...attributes,
    class: field.syntax === "expression" ? "code" : "",
  });
  if (field.syntax || hasDropDown(field)) complete(input, field, vocabulary);
  if (hasDropDown(field)) input.classList.add("offering");
  input.addEventListener("keydown", (event) => {
    const isLong = LONG.includes(field.name) || field.type === "value";
    if (event.key === "Enter" && !event.shiftKey && !isLong) event.preventDefault();
  });
  return input;
}

/** @param {Binding} binding */
function text(binding) {
  const input = completing(binding, binding.value ?? "");
  // Wires follow a port's name, and must not be led through half-typed ones.
  const when = binding.field.name === "port" ? "change" : "input";
  input.addEventListener(when, () => binding.set(input.value || undefined));
  return input;
}

/** @param {Binding} binding */
function number({ value, set, attributes }) {
  const input = html("input", { inputmode: "numeric", autocomplete: "off", value, ...attributes });
  const mistake = html("p", { class: "mistake", role: "alert" });
  input.oninput = () => {
    const isWhole = /^\s*(-?\d{1,9})?\s*$/.test(input.value);
    mistake.textContent = isWhole ? "" : t("not_whole");
    if (isWhole) set(input.value.trim() ? Number(input.value) : undefined);
  };
  /** @param {string} sign @param {string} label @param {number} by */
  const stepper = (sign, label, by) => {
    const onclick = () => {
      input.value = `${Math.max((Number.parseInt(input.value || input.placeholder, 10) || 0) + by, 0) || ""}`;
      input.dispatchEvent(new Event("input"));
    };
    return html("button", { type: "button", tabindex: -1, "aria-label": label, onclick }, sign);
  };
  const steppers = [stepper("−", t("fewer"), -1), stepper("+", t("more"), 1)];
  return html("div", {}, html("div", { class: "stepper" }, input, ...steppers), mistake);
}

/** @param {Binding} binding */
function flag({ value, set, attributes }) {
  const input = html("input", { type: "checkbox", checked: Boolean(value), ...attributes });
  input.onchange = () => set(input.checked || undefined);
  return input;
}

/** @param {Binding} binding */
function choice({ field, value, set, attributes }) {
  /** @type {[string, string][]} */
  const options = [["", `${field.default} ${t("default")}`.trim()], ...(field.options ?? [])];
  return select(options, value ?? "", (chosen) => set(chosen || undefined), attributes);
}

/** 1e999 would be sent as null. @param {string} _ @param {unknown} value */
function finite(_, value) {
  if (value === Infinity || value === -Infinity) throw new RangeError();
  return value;
}

/**
 * What is typed is JSON if it reads as JSON, and otherwise text. A number that would come back in
 * other digits, such as 1.10, stays text.
 * @param {string} typed
 */
export function readValue(typed) {
  try {
    const value = JSON.parse(typed, finite);
    return typeof value === "number" && toJson(value) !== typed.trim() ? typed : value;
  } catch {
    return typed;
  }
}

/** @param {unknown} value */
function writeValue(value) {
  if (typeof value === "string" && readValue(value) === value) return value;
  const short = toJson(value);
  return short.length < 40 ? short : toJson(value, 2);
}

/** Says how it has read what was typed, unless that is plain. @param {Binding} binding */
function anyValue(binding) {
  const input = completing(binding, writeValue(binding.value === undefined ? "" : binding.value));
  const reading = html("p", { class: "reading", "aria-live": "polite" });
  function read() {
    const value = readValue(input.value);
    const isText = typeof value === "string";
    const isBroken = value === input.value && /^\s*(\[|\{(?!\{))/.test(value);
    reading.textContent = isBroken ? t("read_as_text") : isText ? "" : "JSON";
    reading.classList.toggle("doubtful", isBroken);
    input.classList.toggle("code", !isText);
    return value;
  }
  read();
  input.addEventListener("input", () => {
    const value = read();
    binding.set(input.value ? value : undefined);
  });
  return html("div", { class: "value" }, input, reading);
}

/** The name in a row of names and values. @param {string} name @param {string} row @param {(name: string) => void} set */
export function nameInput(name, row, set) {
  const attributes = { placeholder: t("name"), "aria-label": `${row}: ${t("name")}` };
  const input = html("input", {
    class: "code key",
    value: name,
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });
  input.oninput = () => set(input.value);
  return input;
}

/** By a field's type. @type {Record<string, (binding: Binding) => HTMLElement>} */
export const INPUTS = { text, number, flag, enum: choice, value: anyValue };
