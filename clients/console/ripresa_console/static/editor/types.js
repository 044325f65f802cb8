// What the editor works on. A graph is `ripresa.v1.Graph` as JSON, and is never changed in place.

/** @import { Path, Point, Route, Scene, Wire } from "../canvas/types.js" */

/** @typedef {{ id: string, label?: string, [field: string]: any }} FlowNode */
/** @typedef {{ name?: string, nodes: FlowNode[], wires: Wire[], [field: string]: any }} Graph */
/** @typedef {{ source: string, port: string }} Port */

/**
 * @typedef {object} Draft One step of the history.
 * @property {Graph} graph
 * @property {Map<string, Point>} positions
 * @property {Record<string, Route>} routes
 * @property {boolean} isTidy Whether the author has placed no box since the last tidying.
 * @property {Base} base
 */

/**
 * @typedef {object} Base The version that a draft began from, and where its nodes then stood.
 * @property {string} name
 * @property {number} version
 * @property {Record<string, Point>} [positions] A draft that an older console kept has none.
 * @property {boolean} [isTidy]
 */

/**
 * @typedef {object} Field Of a message in `graph.proto`, as `editor/forms.py` describes it.
 * @property {string} name
 * @property {string} label
 * @property {string} help
 * @property {"text" | "number" | "flag" | "enum" | "map" | "object" | "value" | "message"} type
 * @property {boolean} isList
 * @property {"" | "expression" | "template" | "duration" | "schema"} syntax
 * @property {string} default What holds while it is empty, if that can be said in a word.
 * @property {string} offers The name of the list for its drop-down.
 * @property {[value: string, meaning: string][]} [examples] For its drop-down, if it has no list.
 * @property {string} [choice] The label of its oneof.
 * @property {Field[]} [fields]
 * @property {[value: string, text: string][]} [options]
 */

/** @typedef {Field & { family: string, ports: string[], bodyPort: string, mock: string }} Kind */

/**
 * @typedef {object} Finding
 * @property {string} node
 * @property {string} field
 * @property {string} message
 * @property {"error" | "warning"} severity
 * @property {Wire} [wire] The wire that `field` names, if any.
 */

/** @typedef {{ outcome: string, json?: string, reason?: string, after?: number }} Mock */

/**
 * @typedef {object} Outcome Of a trial.
 * @property {string} state
 * @property {string} elapsed
 * @property {string} output
 * @property {string} failure
 * @property {Path} path
 * @property {number} count Of its steps, of which only the first are given.
 * @property {{ node: string, mark: string, time: string, message: string, output: string, request: string }[]} steps
 */

/**
 * @typedef {object} Opening What the page comes with.
 * @property {Graph} graph
 * @property {Scene} scene
 * @property {number} version The newest, or 0 for a new flow.
 * @property {{ graph: Graph, scene: Scene, version: number } | null} older One to restore.
 * @property {string} owner
 * @property {string} run The one to try the draft with, if any.
 * @property {{ graph: Field[], node: Field[], kinds: Kind[] }} forms
 * @property {Record<string, string>} words
 */

export {};
