// Draws a flow in SVG. So that a drag may draw every frame, each drawing keeps what it can of the
// last, and of a large flow it holds only what is near the view.

/** @import { Box, Path, Point, Rect, Route, Wire } from "./types.js" */

import { svg, update } from "./dom.js";
import {
  areasOf,
  curveThrough,
  grown,
  overlap,
  partingOf,
  pointsOf,
  portOf,
  portPoint,
  rectAt,
  union,
} from "./geometry.js";
import { boxShape, signShape, wireShape } from "./shapes.js";

/**
 * @typedef {object} Drawing
 * @property {Box[]} boxes
 * @property {Wire[]} wires
 * @property {Map<string, Point>} positions
 * @property {Record<string, Route>} routes
 * @property {Path | null} path
 * @property {(thing: string | Wire) => string} [classOf] More classes for a node's id or a wire.
 */

/** @type {Record<string, string>} */
const SIGNS = { done: "✓", here: "…", failed: "✕", owed: "!", undone: "↶", stopped: "–" };

// The browser paints a flow of up to this many boxes quickly enough as a whole.
const FEW = 80;

/** The elements of one sort of thing, by key. What is not asked for between two sweeps goes. */
class Layer {
  element = svg("g");
  /** @type {Map<string, { look: string, shape: SVGElement }>} */
  #kept = new Map();
  #asked = new Set();

  /** It is made anew when its look changes. @param {string} key @param {string} look @param {() => SVGElement} make */
  get(key, look, make) {
    this.#asked.add(key);
    const old = this.#kept.get(key);
    if (old?.look === look) return old.shape;
    const shape = make();
    if (old) old.shape.replaceWith(shape);
    else this.element.append(shape);
    this.#kept.set(key, { look, shape });
    return shape;
  }

  sweep() {
    for (const [key, { shape }] of this.#kept) {
      if (this.#asked.has(key)) continue;
      shape.remove();
      this.#kept.delete(key);
    }
    this.#asked.clear();
  }
}

export class Picture {
  #areas = new Layer();
  #wires = new Layer();
  #boxes = new Layer();
  /** @type {WeakMap<Box, string>} */
  #looks = new WeakMap();
  /** @type {WeakMap<Element, Wire>} */
  #wireOf = new WeakMap();
  /** @type {Map<string, Rect>} */
  frames = new Map();
  bounds = rectAt([0, 0]);
  /** @type {Drawing | undefined} */
  #drawing;
  // The part that is drawn.
  #near = rectAt([0, 0]);
  world = svg(
    "g",
    { class: "world" },
    this.#areas.element,
    this.#wires.element,
    this.#boxes.element,
  );

  /** @param {HTMLElement} canvas */
  constructor(canvas) {
    const size = { markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse" };
    const tip = { id: "tip", viewBox: "0 0 8 8", refX: 6, refY: 4, orient: "auto", ...size };
    const marker = svg("marker", tip, svg("path", { d: "M0 0l8 4-8 4z" }));
    canvas.append(svg("svg", { "aria-hidden": "true" }, marker, this.world));
  }

  /** @param {Drawing} drawing */
  draw(drawing) {
    const { frames, lanes, all } = areasOf(drawing.boxes, drawing.positions);
    [this.frames, this.bounds] = [frames, all];
    this.#drawing = drawing;
    for (const [id, rect] of frames) this.#drawArea("frame", id, rect);
    for (const [id, rect] of lanes) this.#drawArea("lane", id, rect);
    const marks = drawing.path && new Map(Object.entries(drawing.path.marks));
    const wired = this.#drawWires(drawing, marks);
    for (const box of drawing.boxes) {
      const rect = rectAt(drawing.positions.get(box.id) ?? [0, 0]);
      if (!this.#isNear(union(frames.get(box.id), rect))) continue;
      const mark = marks ? (marks.get(box.id) ?? "unvisited") : "";
      this.#drawBox(box, drawing, mark, wired);
    }
    for (const layer of [this.#areas, this.#wires, this.#boxes]) layer.sweep();
  }

  /** Draws again if this part of the picture is not all there, or far too much else is. @param {Rect} view */
  cover(view) {
    const [near, height] = [this.#near, view.bottom - view.top];
    const { left, top, right, bottom } = union(near, view);
    const isCovered =
      left === near.left && top === near.top && right === near.right && bottom === near.bottom;
    if (isCovered && bottom - top < 2 * height) return;
    this.#near = grown(view, height / 4);
    if (this.#drawing) this.draw(this.#drawing);
  }

  /** @param {Rect} rect */
  #isNear(rect) {
    return (this.#drawing?.boxes.length ?? 0) <= FEW || overlap(this.#near, grown(rect, 30));
  }

  /** The wire that an element is part of. @param {Element} element */
  wireAt(element) {
    return this.#wireOf.get(element.closest(".wire") ?? element);
  }

  /** @param {string} sort @param {string} id @param {Rect} rect */
  #drawArea(sort, id, rect) {
    if (!this.#isNear(rect)) return;
    const { left, top, right, bottom } = rect;
    const shape = this.#areas.get(`${sort} ${id}`, "", () => svg("rect", { class: sort, rx: 14 }));
    update(shape, { x: left, y: top, width: right - left, height: bottom - top });
  }

  /**
   * Returns how many wires each port has.
   * @param {Drawing} drawing
   * @param {Map<string, string> | null} marks
   */
  #drawWires({ boxes, wires, positions, routes, path, classOf }, marks) {
    const byId = new Map(boxes.map((box) => [box.id, box]));
    const taken = new Set(path?.ports);
    const byPort = Map.groupBy(wires, (wire) => `${wire.source} ${portOf(wire)}`);
    for (const [key, siblings] of byPort) {
      for (const [index, wire] of siblings.entries()) {
        const [box, port] = [byId.get(wire.source), portOf(wire)];
        const [from, to] = [positions.get(wire.source), positions.get(wire.target)];
        if (!(box && from && to)) continue;
        const ends = union(this.frames.get(box.id), union(rectAt(from), rectAt(to)));
        // It may swing out to either side.
        if (!this.#isNear({ ...ends, left: -Infinity, right: Infinity })) continue;
        const start = portPoint(box, port, from, this.frames.get(box.id));
        const points = pointsOf(routes[`${key} ${wire.target}`], from, to, start);
        const place = siblings.length > 1 ? index + 1 : 0;
        const shape = this.#wires.get(`${key} ${index}`, `${place}`, () => wireShape(place));
        const [reach, line, order] = shape.children;
        const d = curveThrough(points);
        update(reach, { d });
        update(line, { d });
        if (order) update(order, { transform: `translate(${partingOf(points)})` });
        const walked = marks && (taken.has(key) && marks.has(wire.target) ? "taken" : "untaken");
        const sort = port === "error" ? "wire failure" : "wire";
        update(shape, { class: `${sort} ${walked ?? ""} ${classOf?.(wire) ?? ""}` });
        this.#wireOf.set(shape, wire);
      }
    }
    return byPort;
  }

  /** @param {Box} box @param {Drawing} drawing @param {string} mark @param {Map<string, Wire[]>} wired */
  #drawBox(box, { positions, classOf }, mark, wired) {
    const more = classOf?.(box.id) ?? "";
    const sign = /has-(error|warning)/.test(more) ? "!" : (SIGNS[mark] ?? "");
    if (!this.#looks.has(box)) this.#looks.set(box, JSON.stringify(box));
    const shape = this.#boxes.get(box.id, sign + this.#looks.get(box), () => {
      const made = boxShape(box);
      if (sign) made.append(signShape(sign));
      return made;
    });
    const at = positions.get(box.id) ?? [0, 0];
    update(shape, { class: `box ${box.family} ${mark} ${more}`, transform: `translate(${at})` });
    const shapes = shape.getElementsByClassName("dot");
    for (const [index, port] of box.ports.entries()) {
      const [x, y] = portPoint(box, port, at, this.frames.get(box.id));
      update(/** @type {Element} */ (shapes[index].parentNode), {
        class: wired.has(`${box.id} ${port}`) ? "port wired" : "port",
        transform: `translate(${x - at[0]} ${y - at[1]})`,
      });
    }
  }
}
