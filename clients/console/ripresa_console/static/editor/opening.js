// What the page came with: the flow, the forms and the words.

/** @import { FlowNode, Kind, Opening } from "./types.js" */

import { dataOf } from "../canvas/dom.js";

/** @type {Opening} */
export const opening = dataOf("opening");
export const { forms } = opening;
const FAMILIES = ["effect", "wait", "logic", "loop", "edge"];
// A flow has its one trigger from the start.
export const addableKinds = forms.kinds
  .filter((kind) => kind.name !== "trigger")
  .sort((a, b) => FAMILIES.indexOf(a.family) - FAMILIES.indexOf(b.family));

/** @param {FlowNode} node */
export function kindOf(node) {
  return /** @type {Kind} */ (forms.kinds.find((kind) => kind.name in node));
}

/** A sentence of the catalogue's `editor` table. @param {string} key @param {Record<string, string | number>} values */
export function t(key, values = {}) {
  return opening.words[key].replace(/\{(\w+)\}/g, (_, name) => String(values[name]));
}
