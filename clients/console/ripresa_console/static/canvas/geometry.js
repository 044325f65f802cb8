// Where things are drawn, given where the boxes stand.

/** @import { Box, Point, Rect, Route, Wire } from "./types.js" */

export const WIDTH = 200;
export const HEIGHT = 68;
export const HEADER = 44;
// From one box to the next, as the server lays them out.
export const COLUMN = 240;
export const ROW = 140;
export const GRID = 10;

/** @param {Wire} wire */
export const portOf = (wire) => wire.port || "ok";

/** @param {Point} at @returns {Rect} */
export function rectAt([x, y]) {
  return { left: x - WIDTH / 2, top: y, right: x + WIDTH / 2, bottom: y + HEIGHT };
}

/** @param {Rect | undefined} a @param {Rect} b @returns {Rect} */
export function union(a, b) {
  if (!a) return b;
  return {
    left: Math.min(a.left, b.left),
    top: Math.min(a.top, b.top),
    right: Math.max(a.right, b.right),
    bottom: Math.max(a.bottom, b.bottom),
  };
}

/** @param {Rect} a @param {Rect} b */
export function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

/** @param {Rect} rect @param {number} by @returns {Rect} */
export function grown({ left, top, right, bottom }, by, below = by) {
  return { left: left - by, top: top - by, right: right + by, bottom: bottom + below };
}

/**
 * The frame around each body, by its owner, and the lane of each branch, by its first node.
 * @param {Box[]} boxes
 * @param {Map<string, Point>} positions
 */
export function areasOf(boxes, positions) {
  /** @type {Map<string, Rect>[]} */
  const [bodies, frames, lanes] = [new Map(), new Map(), new Map()];
  let all;
  // Backwards, so that each body is measured before its owner.
  for (const box of boxes.toReversed()) {
    let rect = rectAt(positions.get(box.id) ?? [0, 0]);
    if (box.bodyPort) {
      const least = { ...grown(rect, 18, 40), top: rect.top + HEADER / 2 };
      const body = bodies.get(box.id);
      const frame = union(body && grown(body, 18, 32), least);
      frames.set(box.id, frame);
      rect = union(rect, frame);
    }
    if (box.owner) bodies.set(box.owner, union(bodies.get(box.owner), rect));
    if (box.branch) lanes.set(box.branch, union(lanes.get(box.branch), grown(rect, 9, 23)));
    all = union(all, rect);
  }
  return { frames, lanes, all: grown(all ?? rectAt([0, 0]), 0, 24) };
}

/**
 * Ports stand along the bottom edge, with `error` or `timeout` to one side. Those that go on after a body stand
 * at the foot of its frame.
 * @param {Box} box
 * @param {string} port
 * @param {Point} at
 * @param {Rect | undefined} frame
 * @returns {Point}
 */
export function portPoint(box, port, [x, y], frame) {
  if (port === box.bodyPort) return [x, y + HEIGHT];
  const bottom = frame?.bottom ?? y + HEIGHT;
  const row = box.ports.filter((each) => each !== box.bodyPort);
  const isLastAside = row.length === 2 && ["error", "timeout"].includes(row[1]);
  const index = row.indexOf(port);
  // A wire may name a port that its node no longer has.
  if (index < 0) return [x - WIDTH / 2 + 12, bottom];
  if (isLastAside) return [x + index * 64, bottom];
  return [x + (index - (row.length - 1) / 2) * Math.min(88, WIDTH / row.length), bottom];
}

/**
 * @param {Route | undefined} route
 * @param {Point} from Where its source stands.
 * @param {Point} to Where its target stands.
 * @param {Point} start Its port.
 * @returns {Point[]}
 */
export function pointsOf(route, from, to, start) {
  /** @type {Point} */
  const end = [to[0], to[1] - 3];
  if (!route || `${route.from} ${route.to}` !== `${from} ${to}`) return [start, end];
  const [[, floor], ...bends] = route.through;
  /** @type {Point[]} */
  const drop = floor > start[1] + 12 ? [[start[0], floor]] : [];
  return [start, ...drop, ...bends, end];
}

/** A line that leaves and arrives pointing down. @param {Point[]} points */
export function curveThrough(points) {
  let [x, y] = points[0];
  let path = `M${x} ${y}`;
  for (const [toX, toY] of points.slice(1)) {
    const reach = toY > y ? (toY - y) / 2 : Math.min(160, 50 + (y - toY) / 2);
    path += `C${x} ${y + reach} ${toX} ${toY - reach} ${toX} ${toY}`;
    [x, y] = [toX, toY];
  }
  return path;
}

/** A point on that line, where it has parted from its port's other wires. @param {Point[]} points */
export function partingOf(points) {
  const turn = points.findIndex(([x]) => x !== points[0][0]);
  const [from, to] = points.slice(Math.max(turn, 1) - 1);
  return [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2];
}
