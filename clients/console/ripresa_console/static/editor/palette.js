// The kinds of node, to click on or to drag to the canvas.

/** @import { Board } from "./board.js" */
/** @import { Kind } from "./types.js" */

import { byId, html } from "../canvas/dom.js";
import { HEADER, portOf } from "../canvas/geometry.js";
import { icon } from "../canvas/icons.js";
import { add, atSelection } from "./actions.js";
import { wayOn } from "./edits.js";
import { addableKinds, t } from "./opening.js";
import { rankOf } from "./picker.js";
import { leaveField } from "./widgets.js";

/** @param {Board} board */
export function showPalette(board) {
  const search = /** @type {HTMLInputElement} */ (byId("palette-search"));
  /** @param {Kind} kind */
  const rank = (kind) => rankOf(search.value, [kind.name, kind.label], kind.help);
  /** @param {Kind} kind */
  const addHere = (kind) => {
    const { into, from } = atSelection(board.editor);
    // One that leads nowhere cannot go into a wire, so it goes beside it.
    const beside = into && !wayOn(kind) && { source: into.source, port: portOf(into) };
    add(board.editor, kind, beside ? { from: beside } : { into, from });
  };

  /** @param {Kind} kind */
  function entry(kind) {
    const element = html(
      "button",
      { type: "button", title: kind.help },
      icon(kind.name, kind.family),
      kind.label,
    );
    // A press of the pointer is followed to its end, so this is left with the keyboard's clicks.
    element.onclick = (event) => void (event.detail || addHere(kind));
    element.onpointerdown = (press) =>
      void (press.button || carry(board, press, kind, () => addHere(kind)));
    return element;
  }

  function draw() {
    const byFamily = Map.groupBy(addableKinds.filter(rank), (kind) => kind.family);
    const groups = [...byFamily].flatMap(([family, kinds]) => [
      html("h2", {}, t(`family_${family}`)),
      ...kinds.map(entry),
    ]);
    byId("palette-kinds").replaceChildren(
      ...(groups.length ? groups : [html("p", { class: "quiet" }, t("no_match"))]),
    );
  }

  search.oninput = draw;
  search.onkeydown = ({ key }) => {
    const [best] = addableKinds.filter(rank).sort((a, b) => rank(b) - rank(a));
    if (key !== "Enter" || !search.value || !best) return;
    search.value = "";
    draw();
    addHere(best);
  };
  draw();
}

/** @param {Board} board @param {PointerEvent} press @param {Kind} kind @param {() => void} click */
function carry(board, press, kind, click) {
  // A finger moves the focus only after the new node has become the selected one.
  leaveField();
  const ghost = html("div", { class: "ghost" }, icon(kind.name, kind.family), kind.label);
  /** @param {PointerEvent} event */
  const wireUnder = (event) => (wayOn(kind) ? board.under(event).wire : undefined);
  board.follow(press, {
    click,
    finish: () => ghost.remove(),
    move(event) {
      if (!ghost.isConnected) byId("editor").append(ghost);
      ghost.style.translate = `${event.x}px ${event.y}px`;
      board.preview = { aim: wireUnder(event) };
    },
    drop(event) {
      if (!board.under(event).isOnCanvas) return;
      const [x, y] = board.viewport.toWorld(event);
      add(board.editor, kind, { at: [x, y - HEADER / 2], into: wireUnder(event) });
      board.canvas.focus();
    },
  });
}
