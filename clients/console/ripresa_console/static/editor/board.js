// The canvas in the editor: it shows the draft, and whatever gesture is under way on top of that.

/** @import { Point, Wire } from "../canvas/types.js" */
/** @import { Editor } from "./editor.js" */

import { byId, html } from "../canvas/dom.js";
import { drag } from "../canvas/drag.js";
import { grown, rectAt } from "../canvas/geometry.js";
import { Picture } from "../canvas/picture.js";
import { Viewport } from "../canvas/viewport.js";
import { watcher } from "./widgets.js";

// Within this many pixels of the edge, a drag pans.
const EDGE = 24;

export class Board {
  canvas = byId("canvas");
  picture = new Picture(this.canvas);
  viewport = new Viewport(this.canvas, this.picture, true);
  /** What a gesture shows until it ends. @type {{ positions?: Map<string, Point>, refused?: Map<string, string>, aim?: string | Wire }} */
  preview = {};
  #isToOpen = false;
  #hint = html("p", { class: "hint", role: "alert", hidden: true });

  /** @param {Editor} editor */
  constructor(editor) {
    this.editor = editor;
    this.canvas.after(this.#hint);
    const [hasChanged, hasMoved] = [watcher(), watcher()];
    editor.listen(() => {
      const { draft, selection, selectedWire, findings, outcome, node } = editor;
      if (hasChanged(draft, selection, selectedWire, findings, outcome)) this.draw();
      if (this.#isToOpen) this.open();
      // The view goes to the selected node, or to the first of several that were just pasted.
      const before = (editor.past.at(-1) ?? draft).positions;
      const id = node?.id ?? [...selection].find((each) => !before.has(each));
      const at = draft.positions.get(id ?? "");
      if (
        hasMoved(id, `${at}`, byId("canvas-view").hidden) &&
        at &&
        !this.canvas.matches(":active")
      ) {
        this.viewport.reveal(grown(rectAt(at), 0, 30));
      }
    });
  }

  draw() {
    const { draft, boxes, selection, selectedWire, findings, outcome } = this.editor;
    const { positions = draft.positions, refused, aim } = this.preview;
    /** @type {Map<string | Wire, string>} */
    const faults = new Map();
    // A trial's path takes the place of the warnings.
    for (const { node, wire, severity } of outcome ? [] : findings) {
      for (const thing of [node, wire ?? node]) {
        if (faults.get(thing) !== "has-error") faults.set(thing, `has-${severity}`);
      }
    }
    /** @param {string | Wire} thing */
    const classOf = (thing) => {
      const isNode = typeof thing === "string";
      const isSelected = isNode ? selection.has(thing) : thing === selectedWire;
      const states = [
        isSelected && "selected",
        thing === aim && "aim",
        isNode && refused?.has(thing) && "refused",
      ];
      return [faults.get(thing), ...states].filter(Boolean).join(" ");
    };
    const { graph, routes } = draft;
    this.picture.draw({
      boxes,
      wires: graph.wires,
      positions,
      routes,
      path: outcome?.path ?? null,
      classOf,
    });
  }

  /** Shows the flow from its start: now, or else when the canvas is next in view. */
  open() {
    this.#isToOpen = !this.canvas.clientWidth;
    if (this.#isToOpen) return;
    const { boxes, draft } = this.editor;
    this.viewport.open(rectAt(draft.positions.get(boxes[0].id) ?? [0, 0]));
  }

  /** What is under a point of the screen. @param {{ x: number, y: number }} point */
  under({ x, y }) {
    const elements = document.elementsFromPoint(x, y);
    const wires = elements.map((each) => this.picture.wireAt(each));
    return {
      isOnCanvas: elements.includes(this.canvas),
      id:
        elements.map((each) => each.closest(".box")?.getAttribute("data-id")).find(Boolean) ??
        undefined,
      wire: wires.find(Boolean),
    };
  }

  /** Says something beside the pointer, or with no text stops. @param {string | undefined} text @param {{ x: number, y: number }} point */
  hint(text, { x, y } = { x: 0, y: 0 }) {
    this.#hint.hidden = !text;
    if (this.#hint.textContent !== (text ?? "")) this.#hint.textContent = text ?? "";
    this.#hint.style.translate = `${Math.min(x + 16, innerWidth - 280)}px ${y + 18}px`;
  }

  /**
   * A drag that redraws as it goes, pans at the edges, and leaves no trace when it ends.
   * @param {PointerEvent} press
   * @param {import("../canvas/drag.js").Dragging} gesture
   */
  follow(press, { move, finish, ...ends }) {
    let [last, frame] = [press, 0];
    const isFromCanvas = press.composedPath().includes(this.canvas);
    const panAtEdge = () => {
      const { left, top, right, bottom } = this.canvas.getBoundingClientRect();
      const isInside = left <= last.x && last.x <= right && top <= last.y && last.y <= bottom;
      const dx = Number(last.x < left + EDGE) - Number(last.x > right - EDGE);
      const dy = Number(last.y < top + EDGE) - Number(last.y > bottom - EDGE);
      if (isInside && (dx || dy) && isFromCanvas) {
        this.viewport.pan(8 * dx, 8 * dy);
        step(last);
      }
      frame = requestAnimationFrame(panAtEdge);
    };
    /** @param {PointerEvent} event */
    const step = (event) => {
      last = event;
      frame ||= requestAnimationFrame(panAtEdge);
      move(event);
      this.draw();
    };
    const stop = () => {
      cancelAnimationFrame(frame);
      finish?.();
      this.preview = {};
      this.hint(undefined);
      this.draw();
    };
    drag(press, { ...ends, move: step, finish: stop });
  }
}
