// Asks which node: a new one of some kind, or one that the flow has. Typing narrows the list.

/** @import { Box } from "../canvas/types.js" */
/** @import { Kind } from "./types.js" */

import { byId, html } from "../canvas/dom.js";
import { icon } from "../canvas/icons.js";
import { t } from "./opening.js";
import { comment } from "./widgets.js";

const MOST_NODES = 50;

/** Whether a search finds it, by its names or else by what it does. @param {string} typed @param {string[]} names @param {string} about */
export function rankOf(typed, names, about = "") {
  const wanted = typed.trim().toLowerCase();
  const lower = names.map((name) => name.toLowerCase());
  if (!wanted || lower.includes(wanted)) return 4;
  if (lower.some((name) => name.startsWith(wanted))) return 3;
  if (lower.some((name) => name.includes(wanted))) return 2;
  return Number(about.toLowerCase().includes(wanted));
}

/**
 * @param {object} question
 * @param {string} question.title
 * @param {Kind[]} question.kinds
 * @param {Promise<Box[]>} [question.boxes] They join the list when they are known.
 * @param {{ x: number, y: number }} [question.near] On the screen.
 * @returns {Promise<Kind | Box | undefined>}
 */
export function pick({ title, kinds, boxes, near }) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("picker"));
  const search = /** @type {HTMLInputElement} */ (byId("picker-search"));
  const list = byId("picker-list");
  /** @type {Box[]} */
  let nodes = [];
  /** @type {(Kind | Box)[]} */
  let shown = [];
  let [active, isOpen] = [0, true];
  /** @type {(chosen?: Kind | Box) => void} */
  let answer;

  /** @param {Kind | Box} each */
  const rank = (each) =>
    "id" in each
      ? rankOf(search.value, [each.id, each.title])
      : rankOf(search.value, [each.name, each.label], each.help);

  /** @param {Kind | Box} each @param {number} index */
  function option(each, index) {
    const [kind, name, about] =
      "id" in each
        ? [each.kind, `→ ${each.title}`, t("in_flow", { kind: each.kindName })]
        : [each.name, each.label, comment(each.help)];
    const attributes = {
      role: "option",
      id: `pick${index}`,
      onclick: () => answer(each),
      onpointermove: () => activate(index),
    };
    return html(
      "li",
      attributes,
      icon(kind, each.family),
      html("div", {}, html("strong", {}, name), html("small", {}, about)),
    );
  }

  function draw() {
    const all = [...kinds, ...nodes.filter(rank).slice(0, MOST_NODES)];
    shown = all.filter(rank).sort((a, b) => rank(b) - rank(a));
    list.replaceChildren(...shown.map(option));
    byId("picker-empty").hidden = shown.length > 0;
    activate(0);
  }

  /** @param {number} index */
  function activate(index) {
    active = index;
    for (const [each, item] of [...list.children].entries())
      item.ariaSelected = `${each === index}`;
    search.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
  }

  search.value = "";
  search.oninput = draw;
  search.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!(shown.length && (step || event.key === "Enter"))) return;
    event.preventDefault();
    if (!step) return answer(shown[active]);
    activate((active + step + shown.length) % shown.length);
    list.children[active].scrollIntoView({ block: "nearest" });
  };
  dialog.onpointerdown = ({ target }) => void (target === dialog && answer());
  dialog.oncancel = () => answer();
  byId("picker-title").textContent = title;
  draw();
  dialog.showModal();
  list.scrollTop = 0;
  const { width, height } = dialog.getBoundingClientRect();
  const { x, y } = near ?? { x: innerWidth / 2, y: innerHeight / 5 };
  dialog.style.left = `${Math.max(8, Math.min(x - width / 2, innerWidth - width - 8))}px`;
  dialog.style.top = `${Math.max(8, Math.min(y, innerHeight - height - 8))}px`;
  list.ariaBusy = String(Boolean(boxes));
  boxes?.then((found) => {
    if (!isOpen) return;
    const before = shown[active];
    [nodes, list.ariaBusy] = [found, "false"];
    draw();
    activate(Math.max(shown.indexOf(before), 0));
  });
  return new Promise((resolve) => {
    answer = (chosen) => {
      isOpen = false;
      dialog.close();
      resolve(chosen);
    };
  });
}
