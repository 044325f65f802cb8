// What the pointer does on the canvas: select, move, pull a wire, and pan.

/** @import { Point } from "../canvas/types.js" */
/** @import { Board } from "./board.js" */
/** @import { Port } from "./types.js" */

import { byId, svg, update } from "../canvas/dom.js";
import { curveThrough, overlap, portPoint, rectAt } from "../canvas/geometry.js";
import { connect, offer, refusalsFor } from "./actions.js";
import { inserted, moved, wayOn } from "./edits.js";
import { kindOf } from "./opening.js";
import { leaveField, toast } from "./widgets.js";

/** @param {Board} board */
export function handleGestures(board) {
  const { canvas, editor, viewport } = board;
  const selecting = byId("select-many");
  selecting.onclick = () => {
    selecting.ariaPressed = `${canvas.classList.toggle("selecting")}`;
  };
  canvas.addEventListener("pointerdown", (press) => {
    if (press.button > 1 || !press.isPrimary) return;
    leaveField();
    // A new id has had its box drawn anew.
    const pressed = /** @type {Element} */ (press.target);
    const target = (!pressed.isConnected && document.elementFromPoint(press.x, press.y)) || pressed;
    const id = target.closest(".box")?.getAttribute("data-id");
    const port = target.closest(".port")?.getAttribute("data-port");
    const wire = board.picture.wireAt(target);
    if (press.button === 1) viewport.panWith(press);
    else if (id && port) pullWire(board, press, { source: id, port });
    else if (id) moveBoxes(board, press, id);
    else if (press.shiftKey || selecting.ariaPressed === "true") selectArea(board, press);
    else viewport.panWith(press, () => editor.select([], wire));
  });
  canvas.addEventListener("dblclick", (event) => {
    const { id, wire } = board.under(event);
    if (!id)
      offer(editor, { into: wire, at: wire ? undefined : viewport.toWorld(event), near: event });
  });
}

/** A loop takes its body along. @param {Board} board @param {PointerEvent} press @param {string} id */
function moveBoxes(board, press, id) {
  const { editor, viewport } = board;
  const addsOne = press.shiftKey || press.ctrlKey || press.metaKey;
  const wasSelected = editor.selection.has(id);
  if (!wasSelected) editor.select(addsOne ? [...editor.selection, id] : [id]);
  const ids = new Set(editor.selection);
  for (const box of press.altKey ? [] : editor.boxes) if (ids.has(box.owner)) ids.add(box.id);
  const { node, graph } = editor;
  const isLoose = !graph.wires.some(({ source, target }) => ids.has(source) !== ids.has(target));
  const canInsert = node && isLoose && !("trigger" in node) && wayOn(kindOf(node));
  const [startX, startY] = viewport.toWorld(press);

  /** @param {PointerEvent} event */
  function resultOf(event) {
    const [x, y] = viewport.toWorld(event);
    const wire = canInsert ? board.under(event).wire : undefined;
    const into = wire && !ids.has(wire.source) ? wire : undefined;
    return { draft: moved(editor.draft, ids, [x - startX, y - startY]), into };
  }

  board.follow(press, {
    move(event) {
      const { draft, into } = resultOf(event);
      board.preview = { positions: draft.positions, aim: into };
    },
    drop(event) {
      const { draft, into } = resultOf(event);
      editor.change(into && node ? inserted(draft, into, node) : draft);
    },
    click() {
      if (wasSelected)
        editor.select(addsOne ? [...editor.selection].filter((each) => each !== id) : [id]);
    },
  });
}

/** @param {Board} board @param {PointerEvent} press @param {Port} from */
function pullWire(board, press, from) {
  const { editor, viewport, picture } = board;
  const box = editor.boxes.find(({ id }) => id === from.source);
  const at = editor.draft.positions.get(from.source);
  if (!(box && at)) return;
  const start = portPoint(box, from.port, at, picture.frames.get(box.id));
  const line = picture.world.appendChild(svg("path", { class: "pulled" }));
  const refusals = refusalsFor(editor, from);
  /** @type {Map<string, string> | undefined} */
  let refused;
  let last = press;

  /** @param {PointerEvent} event */
  function move(event) {
    last = event;
    const { id } = board.under(event);
    const aim = id === from.source ? undefined : id;
    const reason = refused?.get(aim ?? "");
    const end = (!reason && editor.draft.positions.get(aim ?? "")) || viewport.toWorld(event);
    update(line, { d: curveThrough([start, end]), class: reason ? "pulled refused" : "pulled" });
    board.preview = { refused, aim };
    board.hint(reason, event);
  }

  refusals.then((found) => {
    refused = found;
    if (!line.isConnected || last === press) return;
    move(last);
    board.draw();
  });
  board.follow(press, {
    move,
    finish: () => line.remove(),
    click: (event) => offer(editor, { from, near: event }),
    async drop(event) {
      const { id, isOnCanvas } = board.under(event);
      if (id === from.source || !isOnCanvas) return;
      if (!id) return offer(editor, { from, at: viewport.toWorld(event), near: event });
      const reason = (await refusals).get(id);
      if (reason) toast(reason);
      else if ([id, from.source].every((each) => editor.nodeOf(each))) connect(editor, from, id);
    },
  });
}

/** @param {Board} board @param {PointerEvent} press */
function selectArea(board, press) {
  const { editor, viewport, picture } = board;
  const area = picture.world.appendChild(svg("rect", { class: "marquee" }));
  const before = press.shiftKey ? [...editor.selection] : [];
  const [startX, startY] = viewport.toWorld(press);

  /** @param {Point} corner */
  function rectTo([x, y]) {
    const [left, top] = [Math.min(x, startX), Math.min(y, startY)];
    return { left, top, right: Math.max(x, startX), bottom: Math.max(y, startY) };
  }

  board.follow(press, {
    move(event) {
      const { left, top, right, bottom } = rectTo(viewport.toWorld(event));
      update(area, { x: left, y: top, width: right - left, height: bottom - top });
    },
    drop(event) {
      const rect = rectTo(viewport.toWorld(event));
      const touched = [...editor.draft.positions].filter(([, at]) => overlap(rect, rectAt(at)));
      editor.select([...before, ...touched.map(([id]) => id)]);
    },
    click: () => editor.select(before),
    finish: () => area.remove(),
  });
}
