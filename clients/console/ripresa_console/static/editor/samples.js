// Makes up an input and mocks that are likely to do, so that a flow can be tried at once.

/** @import { FlowNode, Graph, Mock } from "./types.js" */

import { kindOf } from "./opening.js";

export class Samples {
  /** The paths that the flow's texts name, such as `input.order.id`. @type {Set<string>} */
  #paths;
  /** Those of them that a loop goes through. @type {Set<string>} */
  #lists;

  /** @param {Graph} graph */
  constructor(graph) {
    this.graph = graph;
    this.#paths = new Set(JSON.stringify(graph.nodes).match(/\b(input|item|steps)(\.\w+)+/g));
    this.#lists = new Set(graph.nodes.map((node) => node.foreach?.items?.trim()));
  }

  get input() {
    const schema = this.graph.nodes.find((node) => node.trigger)?.trigger.input_schema;
    return JSON.stringify(schema ? fitting(schema) : this.#at("input", {}), null, 2);
  }

  /** @param {FlowNode} node @returns {Mock} */
  mockOf(node) {
    const { mock, name } = kindOf(node);
    const { form } = node[name];
    if (mock === "decision")
      return { outcome: "approve", json: form ? JSON.stringify(fitting(form)) : "" };
    const path = `steps.${node.id}`;
    const output =
      mock === "reply" ? { status: 200, body: this.#at(`${path}.body`, {}) } : this.#at(path, {});
    return { outcome: "output", json: JSON.stringify(output) };
  }

  /** A value with all the keys that are read from it. @param {string} path @param {unknown} otherwise @returns {unknown} */
  #at(path, otherwise = 1) {
    if (this.#lists.has(path) && !path.startsWith("item"))
      return [this.#at("item"), this.#at("item")];
    const below = [...this.#paths].filter((each) => each.startsWith(`${path}.`));
    const keys = new Set(below.map((each) => each.slice(path.length + 1).split(".")[0]));
    // A node's `error` is the engine's to fill in.
    if (/^steps\.\w+$/.test(path)) keys.delete("error");
    if (!keys.size || path.split(".").length > 8) return otherwise;
    return Object.fromEntries([...keys].map((key) => [key, this.#at(`${path}.${key}`)]));
  }
}

/** A value that is likely to fit a JSON Schema. @param {any} schema @returns {unknown} */
function fitting(schema) {
  const given = schema?.default ?? schema?.const ?? schema?.examples?.[0] ?? schema?.enum?.[0];
  if (given !== undefined) return given;
  const type = [schema?.type].flat()[0];
  if (type === "array") return [fitting(schema.items), fitting(schema.items)];
  if (type === "number" || type === "integer")
    return schema.minimum ?? (schema.exclusiveMinimum ?? 0) + 1;
  if (type === "string") return "text";
  if (type === "boolean") return true;
  const properties = Object.entries(schema?.properties ?? {});
  return Object.fromEntries(properties.map(([name, each]) => [name, fitting(each)]));
}
