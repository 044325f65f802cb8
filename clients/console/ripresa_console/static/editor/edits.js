// Each function gives a new draft from an old one. None judges the result: the server does.

/** @import { Point, Wire } from "../canvas/types.js" */
/** @import { Draft, FlowNode, Graph, Kind, Port } from "./types.js" */

import { COLUMN, GRID, grown, overlap, portOf, rectAt } from "../canvas/geometry.js";
import { kindOf } from "./opening.js";
import { withReferencesRenamed } from "./references.js";

/** @param {Draft} draft @param {Partial<Graph>} parts @returns {Draft} */
export function withGraph(draft, parts) {
  return { ...draft, graph: { ...draft.graph, ...parts } };
}

/** @param {Draft} draft @param {FlowNode} node */
export function withNode(draft, node) {
  const nodes = draft.graph.nodes.map((each) => (each.id === node.id ? node : each));
  return withGraph(draft, { nodes });
}

/** @param {Point} at @returns {Point} */
export function snapped([x, y]) {
  return [Math.round(x / GRID) * GRID, Math.round(y / GRID) * GRID];
}

/** @param {Draft} draft @param {Iterable<string>} ids @param {Point} by @returns {Draft} */
export function moved(draft, ids, [dx, dy]) {
  const positions = new Map(draft.positions);
  for (const id of ids) {
    const [x, y] = positions.get(id) ?? [0, 0];
    positions.set(id, snapped([x + dx, y + dy]));
  }
  return { ...draft, positions, isTidy: false };
}

/** The first place from here to the right where no box stands. @param {Draft} draft @param {Point} at */
export function freePlace(draft, [x, y]) {
  const rects = [...draft.positions.values()].map((at) => grown(rectAt(at), 16));
  while (rects.some((rect) => overlap(rect, rectAt([x, y])))) x += COLUMN;
  return snapped([x, y]);
}

/** @param {string} wanted @param {{ has(id: string): boolean }} taken */
export function freeId(wanted, taken) {
  const stem = wanted.replace(/_\d+$/, "").slice(0, 58);
  let id = wanted;
  for (let number = 2; taken.has(id); number++) id = `${stem}_${number}`;
  return id;
}

/** Another id for each of these. @param {string[]} ids @param {string[]} inUse Those too. */
export function freeIds(ids, inUse) {
  const taken = new Set(inUse);
  return new Map(
    ids.map((id) => {
      const free = freeId(id, taken);
      taken.add(free);
      return [id, free];
    }),
  );
}

/** @param {Draft} draft @param {string} id @param {Kind} kind @param {Point} at */
export function added(draft, id, kind, at) {
  const nodes = [...draft.graph.nodes, { id, [kind.name]: {} }];
  return {
    ...withGraph(draft, { nodes }),
    positions: new Map(draft.positions).set(id, snapped(at)),
  };
}

/** @param {Port} from @param {string} target @returns {Wire} */
function wireFrom({ source, port }, target) {
  return port === "ok" ? { source, target } : { source, port, target };
}

/** @param {Graph} graph @param {Port} from */
export function wiresOf(graph, { source, port }) {
  return graph.wires.filter((wire) => wire.source === source && portOf(wire) === port);
}

/** @param {Draft} draft @param {Port} from @param {string} target */
export function connected(draft, from, target) {
  if (wiresOf(draft.graph, from).some((wire) => wire.target === target)) return draft;
  return withGraph(draft, { wires: [...draft.graph.wires, wireFrom(from, target)] });
}

/** The port by which a node usually goes on, if it has any. @param {Kind} kind */
export function wayOn(kind) {
  return kind.ports.find((port) => port !== kind.bodyPort);
}

/** The node goes into the wire, which keeps its place in its port's order. @param {Draft} draft @param {Wire} wire @param {FlowNode} node */
export function inserted(draft, wire, node) {
  const wires = draft.graph.wires.map((each) =>
    each === wire ? { ...wire, target: node.id } : each,
  );
  const port = wayOn(kindOf(node));
  const cut = withGraph(draft, { wires });
  return port ? connected(cut, { source: node.id, port }, wire.target) : cut;
}

/** @param {Draft} draft @param {Wire} wire */
export function withoutWire(draft, wire) {
  return withGraph(draft, { wires: draft.graph.wires.filter((each) => each !== wire) });
}

/** Swaps a wire with the one before it on its port. @param {Draft} draft @param {Wire} wire */
export function withWireEarlier(draft, wire) {
  const siblings = wiresOf(draft.graph, { source: wire.source, port: portOf(wire) });
  const before = siblings[siblings.indexOf(wire) - 1] ?? wire;
  const wires = draft.graph.wires.map((each) =>
    each === wire ? before : each === before ? wire : each,
  );
  return withGraph(draft, { wires });
}

/** @param {Draft} draft @param {Port} from @param {string} port */
export function withPortRenamed(draft, from, port) {
  const old = new Set(wiresOf(draft.graph, from));
  const wires = draft.graph.wires.map((wire) => (old.has(wire) ? { ...wire, port } : wire));
  return withGraph(draft, { wires });
}

/** If just one wire leaves them, those that came in go on to its target. @param {Draft} draft @param {Set<string>} ids */
export function withoutNodes(draft, ids) {
  const { nodes, wires } = draft.graph;
  const leaving = wires.filter((wire) => ids.has(wire.source) && !ids.has(wire.target));
  const arriving = wires.filter((wire) => !ids.has(wire.source) && ids.has(wire.target));
  const [way] = leaving.length === 1 && arriving.length === 1 ? leaving : [];
  const siblings = way && wiresOf(draft.graph, { ...arriving[0], port: portOf(arriving[0]) });
  const mends = way && !siblings.some((wire) => wire.target === way.target);
  const left = wires
    .map((wire) => (mends && wire === arriving[0] ? { ...wire, target: way.target } : wire))
    .filter((wire) => !ids.has(wire.source) && !ids.has(wire.target));
  const positions = new Map([...draft.positions].filter(([id]) => !ids.has(id)));
  const graph = { nodes: nodes.filter((node) => !ids.has(node.id)), wires: left };
  return { ...withGraph(draft, graph), positions };
}

/** Wires and expressions follow. @param {Draft} draft @param {Map<string, string>} names By old id. @returns {Draft} */
export function renamed(draft, names) {
  /** @param {string} id */
  const now = (id) => names.get(id) ?? id;
  const nodes = withReferencesRenamed(draft.graph, names).map((node) => ({
    ...node,
    id: now(node.id),
  }));
  const wires = draft.graph.wires.map((wire) => ({
    ...wire,
    source: now(wire.source),
    target: now(wire.target),
  }));
  const positions = new Map([...draft.positions].map(([id, at]) => [now(id), at]));
  return { ...withGraph(draft, { nodes, wires }), positions };
}

/** Some nodes and the wires among them. A trigger is never one of them. @param {Draft} draft @param {Set<string>} ids @returns {Draft} */
export function partOf(draft, ids) {
  const nodes = draft.graph.nodes.filter((node) => ids.has(node.id) && !("trigger" in node));
  const kept = new Set(nodes.map((node) => node.id));
  const wires = draft.graph.wires.filter((wire) => kept.has(wire.source) && kept.has(wire.target));
  const positions = new Map([...draft.positions].filter(([id]) => kept.has(id)));
  return { ...draft, graph: { nodes, wires }, positions };
}

/**
 * Adds a part under ids that are free, and beside whatever stands in its place.
 * @param {Draft} draft
 * @param {Draft} part
 * @returns {[Draft, string[]]} With those ids.
 */
export function joined(draft, part) {
  const doubled = [...part.positions.keys()].filter((id) => draft.positions.has(id));
  const names = freeIds(doubled, [...draft.positions.keys(), ...part.positions.keys()]);
  const { graph, positions } = renamed(part, names);
  const rects = [...draft.positions.values()].map(rectAt);
  const places = [...positions.values()];
  const isInTheWay = places.some((at) => rects.some((rect) => overlap(rect, rectAt(at))));
  const left = Math.min(...places.map(([x]) => x));
  const beside = Math.max(...[...draft.positions.values()].map(([x]) => x)) + COLUMN + 4 * GRID;
  const whole = withGraph(draft, {
    nodes: [...draft.graph.nodes, ...graph.nodes],
    wires: [...draft.graph.wires, ...graph.wires],
  });
  const ids = [...positions.keys()];
  const all = new Map([...draft.positions, ...positions]);
  return [moved({ ...whole, positions: all }, ids, [isInTheWay ? beside - left : 0, 0]), ids];
}
