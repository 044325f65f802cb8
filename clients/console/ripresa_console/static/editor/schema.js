// A JSON Schema as a list of fields, and under that as JSON for all that the list cannot say.

/** @import { Setter } from "./form.js" */
/** @import { Field } from "./types.js" */

import { html } from "../canvas/dom.js";
import { nameInput, readValue, textArea } from "./inputs.js";
import { toJson } from "./json.js";
import { t } from "./opening.js";
import { rows } from "./rows.js";
import { select } from "./widgets.js";

/** @typedef {{ name: string, schema: any, isRequired: boolean }} Property */

const TYPES = ["string", "number", "integer", "boolean", "array", "object"];

/** @param {unknown} value */
const isObject = (value) => Boolean(value) && typeof value === "object" && !Array.isArray(value);

/** @param {Field} field @param {any} given @param {string} path @param {Setter} set */
export function schemaForm(field, given, path, set) {
  let schema = given;
  const list = html("div");
  const json = textArea("", {
    class: "code",
    rows: "8",
    "aria-label": `${field.label}: JSON`,
    "data-key": path,
  });
  const mistake = html("p", { class: "mistake", role: "alert" });
  const showJson = () => {
    json.value = schema ? toJson(schema, 2) : "";
  };

  /** @param {Property[]} all @param {string} from */
  function save(all, from) {
    const named = all.filter(({ name }) => name);
    const areDistinct = new Set(named.map(({ name }) => name)).size === named.length;
    mistake.textContent = areDistinct ? "" : t("name_twice");
    if (!areDistinct) return;
    schema = withProperties(schema, named);
    showJson();
    set(schema, from);
  }

  function showList() {
    const empty = { name: "", schema: { type: "string" }, isRequired: true };
    const how = { empty, save, row: propertyRow.bind(null, field.label, path) };
    list.replaceChildren(rows(field, propertiesOf(schema), Infinity, how));
  }

  // Until what is typed is an object, the draft keeps the last one that was.
  json.oninput = () => {
    const read = json.value.trim() ? readValue(json.value) : undefined;
    const isUsable = read === undefined || isObject(read);
    mistake.textContent = isUsable ? "" : t("not_object");
    if (!isUsable) return;
    schema = read;
    showList();
    set(schema, path);
  };
  showList();
  showJson();
  const details = html("details", {}, html("summary", {}, "JSON Schema"), json);
  return html("div", { class: "schema" }, list, details, mistake);
}

/** @param {any} schema @returns {string[]} */
const requiredBy = (schema) => (Array.isArray(schema?.required) ? schema.required : []);

/** The required ones first, as a form shows them. @param {any} schema @returns {Property[]} */
function propertiesOf(schema) {
  const own = isObject(schema?.properties) ? schema.properties : {};
  const required = requiredBy(schema).filter((name) => Object.hasOwn(own, name));
  const names = new Set([...required, ...Object.keys(own).sort()]);
  return [...names].map((name) => ({
    name,
    schema: own[name],
    isRequired: required.includes(name),
  }));
}

/** Keeps all else that the schema says. @param {any} schema @param {Property[]} all */
function withProperties(schema, all) {
  const listed = new Set([...propertiesOf(schema), ...all].map(({ name }) => name));
  const required = [
    ...all.filter((each) => each.isRequired).map(({ name }) => name),
    ...requiredBy(schema).filter((name) => !listed.has(name)),
  ];
  const properties = Object.fromEntries(all.map((each) => [each.name, each.schema]));
  const next = { ...(schema ?? { type: "object" }), properties, required };
  if (!all.length) delete next.properties;
  if (!required.length) delete next.required;
  return JSON.stringify(next) === '{"type":"object"}' ? undefined : next;
}

/** @param {string} label @param {string} path @param {Property} given @param {number} index @param {Setter} set */
function propertyRow(label, path, given, index, set) {
  let property = given;
  /** @param {Partial<Property>} change */
  const change = (change) => {
    property = { ...property, ...change };
    set(property, `${path} ${index}`);
  };
  const title = `${label} ${index + 1}`;
  const name = nameInput(given.name, title, (name) => change({ name }));
  const own = given.schema?.type;
  /** @type {[string, string][]} */
  const types = TYPES.map((type) => [type, t(`type_${type}`)]);
  // One that is described in some other way is left to the JSON.
  const type = TYPES.includes(own)
    ? select(types, own, (type) => change({ schema: { ...property.schema, type } }), {
        "aria-label": `${title}: ${t("type")}`,
      })
    : html("span", { class: "quiet" }, "JSON Schema");
  const required = html("input", { type: "checkbox", checked: given.isRequired });
  required.onchange = () => change({ isRequired: required.checked });
  return [name, type, html("label", { class: "check" }, required, t("required"))];
}
