// The form that says what the world answers at one node of a trial.

/** @import { FlowNode, Mock } from "./types.js" */

import { html, replace } from "../canvas/dom.js";
import { icon } from "../canvas/icons.js";
import { textArea } from "./inputs.js";
import { forms, kindOf, t } from "./opening.js";
import { button, iconButton, select } from "./widgets.js";

/** @type {[string, number][]} */
const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
const MOST_VISITS_SHOWN = 20;
const UNDO = forms.node.find(({ name }) => name === "undo")?.label;

/** What a trial calls this node's undo. @param {string} id */
export const undoOf = (id) => `${id}.undo`;

/** The node, and its undo in the shape of a node, if the world answers them. @param {FlowNode} node @returns {FlowNode[]} */
export function mockablesOf(node) {
  const undo = { ...node.undo, id: undoOf(node.id), label: `${node.label || node.id} · ${UNDO}` };
  // With no undo, or one that is still empty, that has no kind.
  return [node, undo].filter((each) => kindOf(each)?.mock);
}

/** @param {FlowNode} node @param {Mock[]} given One for each visit. @param {(mocks: Mock[]) => void} set */
export function mocksForm(node, given, set) {
  const kind = kindOf(node);
  const element = html("fieldset", { class: "mock" });
  let mocks = given;
  /** @param {Mock[]} next */
  const save = (next) => {
    mocks = next;
    set(next);
  };
  /** @param {Mock[]} next */
  const redraw = (next) => {
    save(next);
    draw();
  };

  /** @param {Mock} mock @param {number} index */
  function row(mock, index) {
    const name = mocks.length > 1 ? `${node.id} ${index + 1}` : node.id;
    /** @param {Partial<Mock>} change */
    const changed = (change) => mocks.with(index, { ...mocks[index], ...change });
    /** @param {string} key */
    const named = (key) => ({ "aria-label": `${name}: ${t(key)}`, "data-key": `${name} ${key}` });
    const canFail = kind.ports.includes("error") || mock.outcome === "error";
    const outcomes = kind.mock === "decision" ? ["approve", "reject"] : ["output"];
    /** @type {[string, string][]} */
    const options = [...outcomes, "timeout", ...(canFail ? ["error"] : [])].map((each) => [
      each,
      t(`mock_${each}`),
    ]);
    const json = textArea(mock.json ?? "", { class: "code", ...named("answer") });
    json.oninput = () => save(changed({ json: json.value }));
    const hasJson =
      mock.outcome === "output" || (outcomes.includes(mock.outcome) && node[kind.name].form);
    return html(
      "div",
      { class: "visit" },
      html(
        "div",
        { class: "line" },
        select(options, mock.outcome, (outcome) => redraw(changed({ outcome })), named("outcome")),
        ...(mock.outcome === "timeout"
          ? []
          : delayInputs(mock.after ?? 0, named, (after) => save(changed({ after })))),
        mocks.length > 1 &&
          iconButton("remove", t("remove_this", { name }), () => redraw(mocks.toSpliced(index, 1))),
      ),
      hasJson && json,
    );
  }

  function draw() {
    const more = button(
      `+ ${t("next_visit")}`,
      () => redraw([...mocks, mocks[mocks.length - 1]]),
      "add",
    );
    more.dataset.key = `${node.id} more`;
    const rest = html(
      "p",
      { class: "quiet" },
      t("and_more", { count: mocks.length - MOST_VISITS_SHOWN }),
    );
    const legend = html("legend", {}, icon(kind.name, kind.family), node.label || node.id);
    replace(
      element,
      legend,
      ...mocks.slice(0, MOST_VISITS_SHOWN).map(row),
      mocks.length > MOST_VISITS_SHOWN ? rest : more,
    );
  }

  draw();
  return element;
}

/** @param {number} seconds @param {(key: string) => Record<string, string>} named @param {(seconds: number) => void} set */
function delayInputs(seconds, named, set) {
  let [, unit] = UNITS.find(([, length]) => seconds >= length) ?? UNITS[3];
  const count = html("input", {
    type: "number",
    min: 0,
    step: "any",
    // A past run's delay stays exact until it is edited.
    value: Number((seconds / unit).toFixed(3)),
    ...named("delay"),
  });
  const save = () => set(Math.max(count.valueAsNumber || 0, 0) * unit);
  count.oninput = save;
  /** @param {string} length */
  const setUnit = (length) => {
    unit = Number(length);
    save();
  };
  /** @type {[string, string][]} */
  const options = UNITS.map(([name, length]) => [`${length}`, name]);
  return [
    html("span", { class: "quiet" }, t("delay")),
    count,
    select(options, `${unit}`, setUnit, named("unit")),
  ];
}
