// What an author can do to the graph, whether by pointer, by key, in the list or in the panel.

/** @import { Point, Wire } from "../canvas/types.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Draft, Kind, Port } from "./types.js" */

import { COLUMN, portOf, ROW } from "../canvas/geometry.js";
import { placesIn } from "./editor.js";
import * as edits from "./edits.js";
import { toJson } from "./json.js";
import { addableKinds, t } from "./opening.js";
import { pick } from "./picker.js";
import { ask, encoded } from "./server.js";
import { announce, toast } from "./widgets.js";

/**
 * Where a new node goes. With no `at`, it finds its own place.
 * @typedef {{ from?: Port, into?: Wire, at?: Point, near?: { x: number, y: number } }} Where
 */

/** @param {Editor} editor @param {Kind} kind @param {Where} where */
export function add(editor, kind, { from, into, at }) {
  const id = edits.freeId(kind.name, editor.draft.positions);
  const source = from?.source ?? into?.source;
  let draft = edits.added(editor.draft, id, kind, at ?? placeAfter(editor.draft, source));
  if (from) draft = edits.connected(draft, from, id);
  if (into) draft = edits.inserted(draft, into, { id, [kind.name]: {} });
  editor.change({ ...draft, isTidy: draft.isTidy && !at }, { select: [id], keepTidy: true });
  announce(t("added", { name: id }));
}

/** @param {Draft} draft @param {string | undefined} source */
function placeAfter(draft, source) {
  const [x, y] = draft.positions.get(source ?? draft.graph.nodes[0].id) ?? [0, 0];
  return edits.freePlace(draft, source ? [x, y + ROW] : [x + COLUMN, y]);
}

/**
 * In the selected wire, or after the selected node: by its first free port, or else before the one
 * node that follows it.
 * @param {Editor} editor
 * @returns {Where}
 */
export function atSelection(editor) {
  if (editor.selectedWire) return { into: editor.selectedWire };
  const only = editor.graph.nodes.length === 1 ? editor.graph.nodes[0] : editor.node;
  const box = editor.boxes.find(({ id }) => id === only?.id);
  const ports = box?.ports.map((port) => ({ source: box.id, port })) ?? [];
  // A `parallel` is of little use before it has two branches.
  const room = (/** @type {Port} */ { port }) =>
    box?.kind === "parallel" && port === box.bodyPort ? 2 : 1;
  const free = ports.find(
    (from) => from.port !== "error" && edits.wiresOf(editor.graph, from).length < room(from),
  );
  const next = !free && ports[0]?.port === "ok" ? edits.wiresOf(editor.graph, ports[0]) : [];
  return next.length === 1 ? { into: next[0] } : { from: free ?? ports[0] };
}

/** By id, the nodes that a wire from here must not reach, and why. @param {Editor} editor @param {Port} from @returns {Promise<Map<string, string>>} */
export async function refusalsFor({ graph }, { source, port }) {
  // With no answer nothing is refused. The check that follows finds it all the same.
  return new Map(await ask("refusals", { graph, node: source, part: port }).catch(() => []));
}

/** Asks what is to go there. Returns whether a node was added. @param {Editor} editor @param {Where} where */
export async function offer(editor, where) {
  const { from, into, near } = where;
  const boxes =
    from &&
    refusalsFor(editor, from).then((refused) => {
      const wired = edits.wiresOf(editor.graph, from).map((wire) => wire.target);
      return editor.boxes.filter(({ id }) => !refused.has(id) && !wired.includes(id));
    });
  const start = from ?? (into && { source: into.source, port: portOf(into) });
  const title = start ? t("after", { name: nameOf(start) }) : t("add_node");
  const kinds = into ? addableKinds.filter(edits.wayOn) : addableKinds;
  const chosen = await pick({ title, kinds, boxes, near });
  if (!chosen) return false;
  if (!("id" in chosen)) add(editor, chosen, where);
  else if (from) connect(editor, from, chosen.id, !near);
  return !("id" in chosen);
}

/** @param {Port} from */
export function nameOf({ source, port }) {
  return port === "ok" ? source : `${source} · ${port}`;
}

/** @param {Editor} editor @param {Port} from @param {string} target */
export function connect(editor, from, target, keepTidy = false) {
  const draft = edits.connected(editor.draft, from, target);
  if (draft !== editor.draft) editor.change(draft, { keepTidy });
  announce(`${nameOf(from)} → ${target}`);
}

/** @param {Editor} editor */
export function removeSelected(editor) {
  const { draft, selectedWire: wire, selection } = editor;
  const ids = new Set(edits.partOf(draft, selection).positions.keys());
  if (wire) editor.change(edits.withoutWire(draft, wire));
  else if (ids.size) editor.change(edits.withoutNodes(draft, ids), { select: [] });
  else return selection.size && toast(t("one_trigger"));
  announce(t("removed", { name: wire ? `${wire.source} → ${wire.target}` : [...ids].join(", ") }));
}

/** @param {Editor} editor @param {Draft} part */
function addPart(editor, part) {
  if (!part.graph.nodes.length) return toast(t("one_trigger"));
  const [draft, ids] = edits.joined(editor.draft, part);
  editor.change(draft, { select: ids });
  announce(t("added", { name: ids.join(", ") }));
}

/** @param {Editor} editor */
export function duplicate(editor) {
  if (editor.selection.size) addPart(editor, edits.partOf(editor.draft, editor.selection));
}

/** The selection as a piece of a flow file, or nothing. @param {Editor} editor */
export function copied(editor) {
  const { graph, positions } = edits.partOf(editor.draft, editor.selection);
  const nodes = graph.nodes.map((node) => {
    const [x, y] = positions.get(node.id) ?? [];
    return { ...node, position: { x, y } };
  });
  return nodes.length ? toJson({ nodes, wires: graph.wires }, 2) : "";
}

/** Takes any piece of a flow file. @param {Editor} editor @param {string} text */
export async function paste(editor, text) {
  const name = text.startsWith("{") ? "clipboard.json" : "clipboard";
  const { graph, scene } = await ask("paste", { name, data: await encoded(new Blob([text])) });
  const part = { ...editor.draft, graph, ...placesIn(scene) };
  for (const node of graph.nodes) {
    if (node.position) part.positions.set(node.id, [node.position.x ?? 0, node.position.y ?? 0]);
    delete node.position;
  }
  addPart(editor, edits.partOf(part, new Set(part.positions.keys())));
}

/** @param {Editor} editor */
export async function tidy(editor) {
  const { graph } = editor;
  const { scene } = await ask("check", { graph });
  if (editor.graph === graph) editor.change({ ...editor.draft, ...placesIn(scene) });
}
