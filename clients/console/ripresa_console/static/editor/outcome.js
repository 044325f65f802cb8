// What a trial did: its steps in order, or the data of the selected node.

/** @import { Editor } from "./editor.js" */
/** @import { Outcome } from "./types.js" */

import { html } from "../canvas/dom.js";
import { t } from "./opening.js";
import { button } from "./widgets.js";

const MOST_VISITS = 20;
const DEEPEST = 3;

/** @param {Editor} editor @param {Outcome} outcome */
export function outcomeView(editor, { steps, count, output }) {
  const id = editor.node?.id;
  if (id) {
    const visits = steps.filter((step) => step.node === id);
    const shown = visits
      .slice(0, MOST_VISITS)
      .map((step) =>
        html(
          "li",
          { class: step.mark },
          html("p", {}, timeOf(step), step.message),
          ...dataView(t("sent"), step.request),
          ...dataView(t("output"), step.output),
        ),
      );
    return [
      html(
        "div",
        { class: "line" },
        html("h2", { class: "code" }, id),
        button(t("all_steps"), () => editor.select([]), "add"),
      ),
      shown.length
        ? html("ol", { class: "steps" }, ...shown)
        : html("p", { class: "quiet" }, t("not_visited")),
      rest(visits.length - shown.length),
    ];
  }
  const shown = steps.map((step) =>
    html(
      "li",
      { class: step.mark },
      timeOf(step),
      button(step.node, () => editor.select([step.node]), "add"),
      html("p", { class: "quiet" }, step.message),
    ),
  );
  return [
    count > 0 && html("h2", {}, t("steps")),
    html("ol", { class: "steps" }, ...shown),
    rest(count - steps.length),
    ...dataView(t("output"), output),
  ];
}

/** @param {{ time: string }} step */
const timeOf = ({ time }) => html("span", { class: "clock" }, `+${time}`);

/** @param {number} count */
const rest = (count) => count > 0 && html("p", { class: "quiet" }, t("and_more", { count }));

/** @param {string} title @param {string} json */
function dataView(title, json) {
  return json ? [html("p", { class: "quiet" }, title), html("pre", {}, indented(json))] : [];
}

/** Works on the text, since parsing would round large integers. @param {string} json */
export function indented(json) {
  let depth = 0;
  const line = (deeper = 0) => {
    depth = Math.max(depth + deeper, 0);
    return `\n${"  ".repeat(depth)}`;
  };
  return json.replace(/"(?:[^"\\]|\\.)*"?|\{\}|\[\]|[{}[\]]|[,:]\s*/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return { ",": `,${line()}`, ":": ": " }[token.trim()] ?? token;
  });
}

/**
 * For completion: the names below `input` or `steps.get.body`, say, that a trial has seen.
 * @param {string} name
 * @param {string} input
 * @param {Outcome | null} outcome
 */
export function namesIn(name, input, outcome) {
  const [root, id, ...keys] = name.split(".");
  const step = root === "steps" ? outcome?.steps.findLast((each) => each.node === id) : undefined;
  try {
    const data = JSON.parse(name === "input" ? input : (step?.output ?? "null"));
    return keysOf(
      name,
      keys.reduce((inner, key) => inner?.[key], data),
      DEEPEST,
    );
  } catch {
    return []; // It was cut short, or is still being typed.
  }
}

/** @param {string} name @param {unknown} value @param {number} depth @returns {string[]} */
function keysOf(name, value, depth) {
  if (!value || typeof value !== "object" || !depth) return [];
  return Object.entries(value)
    .filter(([key]) => /^[A-Za-z_]\w*$/.test(key))
    .flatMap(([key, inner]) => [`${name}.${key}`, ...keysOf(`${name}.${key}`, inner, depth - 1)]);
}
