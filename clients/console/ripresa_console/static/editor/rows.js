// The part of a form that holds several of something.

/** @import { Setter } from "./form.js" */
/** @import { Field } from "./types.js" */

import { focusOn, html } from "../canvas/dom.js";
import { t } from "./opening.js";
import { button, iconButton } from "./widgets.js";

export const CONTROLS = "input, textarea, select, button";

/**
 * Rows that can be added, removed and, in a list, moved.
 * @param {Field} field
 * @param {any[]} given
 * @param {number} most
 * @param {{ empty: unknown, save: (items: any[], path: string) => void, row: (item: any, index: number, set: Setter) => HTMLElement[] }} how
 */
export function rows(field, given, most, { empty, save, row }) {
  const element = html("div", { class: "rows-of" });
  let items = given;
  /** @param {any[]} next @param {number} focused */
  const rearrange = (next, focused) => {
    items = next;
    draw();
    save(items, "");
    if (!focusOn(element.children[focused] ?? element, CONTROLS))
      focusOn(element, ":scope > button");
  };
  /** @param {any} item @param {number} index */
  const drawRow = (item, index) => {
    const name = most > 1 ? `${field.label} ${index + 1}` : field.label;
    const parts = row(item, index, (next, from) => {
      items = items.with(index, next);
      save(items, from);
    });
    const swapped = () => items.toSpliced(index - 1, 2, items[index], items[index - 1]);
    return html(
      "div",
      { class: field.fields ? "row boxed" : "row" },
      html("div", {}, ...parts),
      html(
        "div",
        { class: "row-tools" },
        iconButton("remove", t("remove_this", { name }), () =>
          rearrange(items.toSpliced(index, 1), index),
        ),
        field.isList &&
          field.fields &&
          index > 0 &&
          iconButton("up", t("earlier", { name }), () => rearrange(swapped(), index - 1)),
      ),
    );
  };
  function draw() {
    const label = `${t("add")}: ${field.label}`;
    // Below a boxed row it is far from its heading, and may follow an inner list's own button.
    const text = field.fields && items.length ? label : t("add");
    const add = button(`+ ${text}`, () => rearrange([...items, empty], items.length), "add");
    add.ariaLabel = label;
    add.dataset.key = add.ariaLabel;
    element.replaceChildren(...items.map(drawRow), ...(items.length < most ? [add] : []));
  }
  draw();
  return element;
}
