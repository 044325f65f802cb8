// Makes a node's expressions follow the nodes that they read to new ids.

/** @import { Field, FlowNode } from "./types.js" */

import { forms } from "./opening.js";

const TEXT = String.raw`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`;
const STEP = String.raw`(?<![\w.])steps\s*(?:\.\s*\w+|\[\s*(?:'\w+'|"\w+")\s*\])`;
const STEP_OR_TEXT = new RegExp(`${STEP}|${TEXT}`, "gs");
const BRACE_OR_TEXT = new RegExp(`[{}]|${TEXT}`, "gs");

/** @param {FlowNode} node @param {Map<string, string>} names @returns {FlowNode} */
export function withReferencesRenamed(node, names) {
  return inMessage(node, [...forms.kinds, ...forms.node], names);
}

/** @param {any} message @param {Field[]} fields @param {Map<string, string>} names @returns {any} */
function inMessage(message, fields, names) {
  const changed = { ...message };
  for (const { name, syntax, fields: inner, isList } of fields) {
    if (!(name in message)) continue;
    /** @param {any} value */
    const one = (value) => {
      if (inner) return inMessage(value, inner, names);
      // An expression may be written in braces too.
      if (syntax === "expression") return inExpression(value, names);
      return syntax && syntax !== "schema" ? inValue(value, names) : value;
    };
    changed[name] = isList ? message[name].map(one) : one(message[name]);
  }
  return changed;
}

/** @param {unknown} value @param {Map<string, string>} names @returns {unknown} */
function inValue(value, names) {
  if (typeof value === "string") return inTemplate(value, names);
  if (Array.isArray(value)) return value.map((each) => inValue(each, names));
  if (!value || typeof value !== "object") return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => [key, inValue(each, names)]),
  );
}

/** @param {string} text @param {Map<string, string>} names */
function inTemplate(text, names) {
  let [done, at] = ["", 0];
  for (const [start, end] of expressionsIn(text)) {
    done += text.slice(at, start) + inExpression(text.slice(start, end), names);
    at = end;
  }
  return done + text.slice(at);
}

/** @param {string} text @param {Map<string, string>} names */
function inExpression(text, names) {
  // A `parallel`'s `finished` holds ids as text, which is then compared with one in quotes.
  const namesBranches = /\.finished\b/.test(text);
  return text.replace(STEP_OR_TEXT, (found) => {
    if (!found.startsWith("steps") && !(namesBranches && /^.\w+.$/.test(found))) return found;
    return found.replace(/\w+(?=\W*$)/, (id) => names.get(id) ?? id);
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
