// Makes up an input and mocks that are likely to do, so that a flow can be tried at once.

/** @import { FlowNode, Graph, Mock } from "./types.js" */

import { kindOf } from "./opening.js";

/** By a schema's `format`, where plain text would not fit it. @type {Record<string, string>} */
const FORMATTED = {
  email: "ada@example.com",
  date: "2030-01-31",
  "date-time": "2030-01-31T09:00:00Z",
  time: "09:00:00Z",
  duration: "P1D",
  uri: "https://example.com/",
  uuid: "123e4567-e89b-12d3-a456-426614174000",
  ipv4: "192.0.2.1",
  ipv6: "2001:db8::1",
};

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
    return JSON.stringify(this.#fitting({ type: "object", ...schema }, "input"), null, 2);
  }

  /** @param {FlowNode} node @returns {Mock} */
  mockOf(node) {
    const { mock, name } = kindOf(node);
    const { form } = node[name];
    if (mock === "decision")
      return {
        outcome: "approve",
        json: form ? JSON.stringify(this.#fitting({ type: "object", ...form }, "form")) : "",
      };
    const path = `steps.${node.id}`;
    const output =
      mock === "reply" ? { status: 200, body: this.#at(`${path}.body`, {}) } : this.#at(path, {});
    return { outcome: "output", json: JSON.stringify(output) };
  }

  /**
   * A value that is likely to fit a JSON Schema. What the schema leaves open, such as the items of
   * a plain list, is made to fit what the flow reads from it.
   * @param {any} schema
   * @param {string} path
   * @returns {unknown}
   */
  #fitting(schema, path) {
    const given = schema?.default ?? schema?.const ?? schema?.examples?.[0] ?? schema?.enum?.[0];
    if (given !== undefined) return given;
    const type = [schema?.type].flat()[0];
    if (type === "array") {
      const item = this.#fitting(schema.items, this.#lists.has(path) ? "item" : `${path}[]`);
      return [item, item];
    }
    if (type === "number" || type === "integer")
      return schema.minimum ?? (schema.exclusiveMinimum ?? 0) + 1;
    if (type === "string") return FORMATTED[schema.format] ?? "text";
    if (type === "boolean") return true;
    if (!schema?.properties) return this.#at(path, type ? {} : 1);
    const properties = Object.entries(schema.properties);
    return Object.fromEntries(
      properties.map(([name, each]) => [name, this.#fitting(each, `${path}.${name}`)]),
    );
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
