// A form for any message of `graph.proto`. It knows types of field, and no kind of node.

/** @import { Vocabulary } from "./completion.js" */
/** @import { Field, Finding } from "./types.js" */

import { focusOn, html } from "../canvas/dom.js";
import { INPUTS, nameInput } from "./inputs.js";
import { t } from "./opening.js";
import { CONTROLS, rows } from "./rows.js";
import { schemaForm } from "./schema.js";
import { comment, newId, select, withCode } from "./widgets.js";

/** @typedef {(value: any, path: string) => void} Setter `path` is that of the control in use. */

/** What a field holds once it is chosen or added. @type {Record<string, unknown>} */
const EMPTY = { text: "", value: "", number: 0, flag: true, object: {}, map: {}, message: {} };

/** @param {string} path @param {string} name */
const below = (path, name) => (path ? `${path}.${name}` : name);

export class Form {
  /** By path, where its findings are shown. @type {Map<string, HTMLElement>} */
  #slots = new Map();

  /** @param {(path: string) => Promise<Vocabulary>} vocabulary */
  constructor(vocabulary) {
    this.vocabulary = vocabulary;
  }

  /** @param {Field[]} fields @param {Record<string, any>} value @param {string} path @param {Setter} set */
  message(fields, value, path, set) {
    let current = value;
    /** @param {Field[]} rivals @returns {(name: string) => Setter} */
    const setter = (rivals) => (name) => (next, from) => {
      current = { ...current, [name]: next };
      for (const rival of rivals)
        if (rival.name !== name || next === undefined) delete current[rival.name];
      set(current, from);
    };
    return [...Map.groupBy(fields, (field) => field.choice ?? field).values()].map((group) => {
      const [field] = group;
      if (field.choice) return this.#oneOf(group, value, path, setter(group));
      return this.field(
        field,
        value[field.name],
        below(path, field.name),
        setter(group)(field.name),
      );
    });
  }

  /** With its label, its help and its findings. @param {Field} field @param {any} value @param {string} path @param {Setter} set @returns {HTMLElement} */
  field(field, value, path, set) {
    const [id, help] = [
      newId(),
      html("p", { id: newId(), class: "help", hidden: true }, comment(field.help)),
    ];
    if (field.isList || !(field.type in INPUTS)) {
      const parts = field.isList
        ? this.#list(field, value, path, set)
        : this.#whole(field, value, path, set);
      const legend = html("legend", {}, field.label);
      return html("fieldset", { class: "field" }, legend, help, parts, this.slot(path));
    }
    const slot = this.slot(path);
    const input = this.#input(field, value, path, set, {
      id,
      "aria-describedby": `${slot.id} ${help.id}`,
    });
    const label = html("label", { for: id }, field.label);
    return html(
      "div",
      { class: field.type === "flag" ? "field flag" : "field" },
      label,
      help,
      input,
      slot,
    );
  }

  /** @param {string} path */
  slot(path) {
    const slot = html("div", { id: newId(), class: "findings" });
    this.#slots.set(path, slot);
    return slot;
  }

  /** Each goes to its field, or else to the nearest thing around that. @param {Finding[]} findings */
  show(findings) {
    const bySlot = Map.groupBy(findings, (finding) => this.#slotFor(finding.field));
    for (const slot of new Set(this.#slots.values())) {
      const own = bySlot.get(slot) ?? [];
      slot.replaceChildren(
        ...own.map((each) => html("p", { class: each.severity }, withCode(each.message))),
      );
      const input = slot.parentElement?.querySelector(`[aria-describedby~="${slot.id}"]`);
      if (input) input.ariaInvalid = own.some((each) => each.severity === "error") ? "true" : null;
    }
  }

  /** Returns whether it has such a field. @param {string} path */
  focus(path) {
    const slot = this.#slotFor(path);
    return Boolean(
      slot?.parentElement && slot !== this.#slots.get("") && focusOn(slot.parentElement, CONTROLS),
    );
  }

  /** @param {string} path @returns {HTMLElement | undefined} */
  #slotFor(path) {
    const slot = this.#slots.get(path);
    if (slot?.isConnected || !path) return slot;
    return this.#slotFor(path.slice(0, Math.max(path.lastIndexOf("."), path.lastIndexOf("["), 0)));
  }

  /** @param {Field} field @param {any} value @param {string} path @param {Setter} set @param {Record<string, string>} attributes */
  #input(field, value, path, set, attributes) {
    return INPUTS[field.type]({
      field,
      path,
      value,
      attributes: {
        ...(field.default && { placeholder: field.default }),
        ...attributes,
        "data-key": path,
      },
      set: (next) => set(next, path),
      vocabulary: () => this.vocabulary(path),
    });
  }

  /** @param {Field[]} group @param {Record<string, any>} message @param {string} path @param {(name: string) => Setter} setter */
  #oneOf(group, message, path, setter) {
    const [id, inner, slot] = [newId(), html("div", { class: "chosen" }), this.slot(newId())];
    /** @param {Field | undefined} field @param {any} value */
    const show = (field, value) => {
      for (const each of group) this.#slots.set(below(path, each.name), slot);
      if (!field || field.type === "flag") return inner.replaceChildren();
      const own = below(path, field.name);
      /** @type {Setter} */
      const set = (next, from) =>
        setter(field.name)(next === undefined ? EMPTY[field.type] : next, from);
      const parts = field.fields
        ? this.message(field.fields, value, own, set)
        : [this.field(field, value, own, set)];
      inner.classList.toggle("single", !field.fields);
      inner.replaceChildren(...parts);
    };
    /** @param {string} name */
    const choose = (name) => {
      const field = group.find((each) => each.name === name);
      show(field, field && EMPTY[field.type]);
      setter((field ?? group[0]).name)(field && EMPTY[field.type], "");
    };
    const chosen = group.find((field) => field.name in message);
    show(chosen, chosen && message[chosen.name]);
    /** @type {[string, string][]} */
    const options = group.map((field) => [field.name, field.label]);
    const attributes = {
      id,
      "aria-describedby": slot.id,
      "data-key": `${path} ${group[0].choice}`,
    };
    const menu = select([["", "–"], ...options], chosen?.name ?? "", choose, attributes);
    return html(
      "div",
      { class: "field" },
      html("label", { for: id }, group[0].choice),
      menu,
      slot,
      inner,
    );
  }

  /** A schema, names with their values, or a message that may be left out. @param {Field} field @param {any} value @param {string} path @param {Setter} set */
  #whole(field, value, path, set) {
    const { fields } = field;
    if (field.syntax === "schema") return schemaForm(field, value, path, set);
    if (!fields) return this.#entries(field, value ?? {}, path, set);
    if (fields.every((each) => each.choice)) {
      /** @type {Setter} */
      const setOrDrop = (next, from) => set(Object.keys(next).length ? next : undefined, from);
      return html(
        "div",
        { class: "bare-choice" },
        ...this.message(fields, value ?? {}, path, setOrDrop),
      );
    }
    return rows(field, value ? [value] : [], 1, {
      empty: {},
      save: ([only], from) => set(only, from),
      row: (item, _, setItem) => this.message(fields, item, path, setItem),
    });
  }

  /** @param {Field} field @param {any[] | undefined} items @param {string} path @param {Setter} set */
  #list(field, items, path, set) {
    return rows(field, items ?? [], Infinity, {
      empty: EMPTY[field.type],
      save: (all, from) => set(all.length ? all : undefined, from),
      row: (item, index, setItem) => {
        const own = `${path}[${index}]`;
        if (field.fields)
          return [...this.message(field.fields, item, own, setItem), this.slot(own)];
        const slot = this.slot(own);
        const attributes = {
          "aria-label": `${field.label} ${index + 1}`,
          "aria-describedby": slot.id,
        };
        /** @type {Setter} */
        const setText = (next, from) => setItem(next ?? EMPTY[field.type], from);
        return [this.#input(field, item, own, setText, attributes), slot];
      },
    });
  }

  /** @param {Field} field @param {Record<string, any>} object @param {string} path @param {Setter} set */
  #entries(field, object, path, set) {
    const twice = html("p", { class: "mistake", role: "alert" });
    const entries = Object.entries(object).sort(([a], [b]) => a.localeCompare(b));
    const pairs = rows(field, entries, Infinity, {
      empty: ["", ""],
      save: (all, from) => {
        const named = all.filter(([name, value]) => name || value !== "");
        const next = Object.fromEntries(named);
        const areDistinct = Object.keys(next).length === named.length;
        twice.textContent = areDistinct ? "" : t("name_twice");
        if (areDistinct) set(named.length ? next : undefined, from);
      },
      row: ([name, value], index, setItem) => {
        const slot = this.slot(below(path, name));
        const key = nameInput(name, `${field.label} ${index + 1}`, (typed) => {
          name = typed;
          this.#slots.set(below(path, name), slot);
          setItem([name, value], `${path} name ${index}`);
        });
        /** @type {Setter} */
        const setValue = (next, from) => {
          value = next === undefined ? "" : next;
          setItem([name, value], from);
        };
        const attributes = {
          placeholder: t("value"),
          "aria-label": `${field.label} ${index + 1}: ${t("value")}`,
          "aria-describedby": slot.id,
        };
        const type = field.type === "map" ? "text" : "value";
        return [
          key,
          this.#input({ ...field, type }, value, `${path}[${index}]`, setValue, attributes),
          slot,
        ];
      },
    });
    return html("div", {}, pairs, twice);
  }
}
