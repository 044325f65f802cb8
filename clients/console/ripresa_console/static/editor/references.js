// Makes a node's expressions follow the nodes that they read to new ids.

/** @import { Wire } from "../canvas/types.js" */
/** @import { Field, FlowNode, Graph } from "./types.js" */

import { forms } from "./opening.js";

const TEXT = String.raw`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`;
const STEP = String.raw`(?<![\w.])steps\s*(?:\.\s*\w+|\[\s*(?:'\w+'|"\w+")\s*\])`;
const STEP_OR_TEXT = new RegExp(`${STEP}|${TEXT}`, "gs");
const FINISHED = new RegExp(String.raw`(${STEP})\s*(?:\.\s*|\[\s*['"])finished\b`, "g");
const ID = /\w+(?=\W*$)/;
const BRACE_OR_TEXT = new RegExp(`[{}]|${TEXT}`, "gs");

/** @typedef {(expression: string) => string} Rewrite */

/** @param {Graph} graph @param {Map<string, string>} names @returns {FlowNode[]} */
export function withReferencesRenamed({ nodes, wires }, names) {
  const branches = wires.filter((wire) => wire.port === "branch" && names.has(wire.target));
  const fields = [...forms.kinds, ...forms.node];
  return nodes.map((node) =>
    inMessage(node, fields, (text) => inExpression(text, names, branches)),
  );
}

/** @param {any} message @param {Field[]} fields @param {Rewrite} rewrite @returns {any} */
function inMessage(message, fields, rewrite) {
  const changed = { ...message };
  for (const { name, syntax, fields: inner, isList } of fields) {
    if (!(name in message)) continue;
    /** @param {any} value */
    const one = (value) => {
      if (inner) return inMessage(value, inner, rewrite);
      // An expression may be written in braces too.
      if (syntax === "expression") return rewrite(value);
      return syntax && syntax !== "schema" ? inValue(value, rewrite) : value;
    };
    changed[name] = isList ? message[name].map(one) : one(message[name]);
  }
  return changed;
}

/** @param {unknown} value @param {Rewrite} rewrite @returns {unknown} */
function inValue(value, rewrite) {
  if (typeof value === "string") return inTemplate(value, rewrite);
  if (Array.isArray(value)) return value.map((each) => inValue(each, rewrite));
  if (!value || typeof value !== "object") return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, inValue(each, rewrite)]),
  );
}

/** @param {string} text @param {Rewrite} rewrite */
function inTemplate(text, rewrite) {
  let [done, at] = ["", 0];
  for (const [start, end] of expressionsIn(text)) {
    done += text.slice(at, start) + rewrite(text.slice(start, end));
    at = end;
  }
  return done + text.slice(at);
}

/** @param {string} text @param {Map<string, string>} names @param {Wire[]} branches */
function inExpression(text, names, branches) {
  // A `parallel`'s `finished` holds its branches' ids as text, to be compared with one in quotes.
  const read = [...text.matchAll(FINISHED)].map(([, step]) => ID.exec(step)?.[0]);
  const quoted = branches.filter(({ source }) => read.includes(source)).map(({ target }) => target);
  return text.replace(STEP_OR_TEXT, (found) => {
    if (!found.startsWith("steps") && !quoted.includes(found.slice(1, -1))) return found;
    return found.replace(ID, (id) => names.get(id) ?? id);
  });
}

/**
 * Where each `{{ … }}` of a template begins, and where it ends: `Infinity` if it is still open.
 * @param {string} text
 * @returns {Generator<[number, number]>}
 */
export function* expressionsIn(text) {
  for (let start = text.indexOf("{{"); start >= 0; ) {
    let [depth, end] = [0, Infinity];
    for (const { 0: token, index } of text.slice(start).matchAll(BRACE_OR_TEXT)) {
      depth += { "{": 1, "}": -1 }[token] ?? 0;
      if (depth > 0) continue;
      end = start + index + 1;
      break;
    }
    yield [start, end];
    start = text.indexOf("{{", end);
  }
}
