// The editor's state: the draft and its history, the selection, and what the server has said of it.
// Views listen, and redraw what has changed.

/** @import { Box, Scene, Wire } from "../canvas/types.js" */
/** @import { Draft, Finding, FlowNode, Graph, Outcome } from "./types.js" */

import { kindOf } from "./opening.js";
import { watcher } from "./widgets.js";

const MOST_UNDOS = 200;
// Typing in one field is one step of the history, until a pause this long.
const PAUSE = 1500;

/** @param {Scene} scene */
export function placesIn({ positions, routes, isTidy }) {
  return { positions: new Map(Object.entries(positions)), routes, isTidy };
}

/** A tidy flow stores none, and so stays tidy whoever changes it next. @param {Draft} draft */
export function ownPositions({ isTidy, positions }) {
  return isTidy ? {} : Object.fromEntries(positions);
}

/** @param {Omit<Draft, "base">} saved @param {number} version @returns {Draft["base"]} */
export function baseOf({ graph, positions, isTidy }, version) {
  return { name: graph.name ?? "", version, isTidy, positions: Object.fromEntries(positions) };
}

/** The nodes that the author has placed since the draft began. @param {Draft} draft */
export function movedIn(draft) {
  return Object.entries(ownPositions(draft))
    .filter(([id, at]) => `${at}` !== `${draft.base.positions?.[id]}`)
    .map(([id]) => id);
}

export class Editor {
  /** @type {Draft[]} */
  past = [];
  /** @type {Draft[]} */
  future = [];
  /** @type {Set<string>} */
  selection = new Set();
  /** @type {Wire | undefined} */
  selectedWire;
  /** @type {Finding[]} */
  findings = [];
  /** The graph that the findings are about. @type {Graph | undefined} */
  checked;
  /** @type {Outcome | null} */
  outcome = null;
  /** The field that the last change was typed in, if any. */
  typedIn = "";
  /** What is typed in the YAML view, until the draft has taken it in. @type {string | undefined} */
  typedYaml;
  /** The graph to tidy as soon as the server has laid it out. @type {Graph | undefined} */
  toTidy;
  #changedAt = 0;
  /** @type {(() => void)[]} */
  #listeners = [];
  /** @type {Box[]} */
  #boxes = [];
  #areBoxesStale = watcher();

  /** @param {Draft} saved @param {Scene} scene */
  constructor(saved, scene) {
    this.saved = saved;
    this.draft = saved;
    this.scene = scene;
  }

  get graph() {
    return this.draft.graph;
  }

  get isChanged() {
    return this.graph !== this.saved.graph || this.draft.positions !== this.saved.positions;
  }

  get hasUnsavedWork() {
    return this.isChanged || this.typedYaml !== undefined;
  }

  /** The version that saving would follow, or 0 if the draft's name is a new one. */
  get baseVersion() {
    return this.graph.name === this.draft.base.name ? this.draft.base.version : 0;
  }

  /** The selected node, if there is just one. */
  get node() {
    return this.selection.size === 1 ? this.nodeOf([...this.selection][0]) : undefined;
  }

  /** As the server last described them, and until it has, as their kinds do. */
  get boxes() {
    if (this.#areBoxesStale(this.graph.nodes, this.scene)) {
      const fresh = new Map(this.graph.nodes.map((node) => [node.id, node]));
      const known = this.scene.boxes.filter((box) => fresh.delete(box.id));
      this.#boxes = [...known, ...[...fresh.values()].map(boxOf)];
    }
    return this.#boxes;
  }

  /**
   * Foresees what the server will say, so that nothing jumps under the pointer until it has.
   * @param {(box: Box) => Partial<Box>} change
   */
  amendBoxes(change) {
    this.scene = { ...this.scene, boxes: this.boxes.map((box) => ({ ...box, ...change(box) })) };
  }

  /** @param {string} id */
  nodeOf(id) {
    return this.graph.nodes.find((node) => node.id === id);
  }

  /** @param {() => void} listener */
  listen(listener) {
    this.#listeners.push(listener);
  }

  tell() {
    for (const listener of this.#listeners) listener();
  }

  /**
   * @param {Draft} draft
   * @param {{ typedIn?: string, select?: Iterable<string>, keepTidy?: boolean }} how
   */
  change(draft, { typedIn = "", select, keepTidy = false } = {}) {
    const goesOn = typedIn && typedIn === this.typedIn && Date.now() - this.#changedAt < PAUSE;
    if (!goesOn) this.past = [...this.past.slice(1 - MOST_UNDOS), this.draft];
    if (draft.isTidy && (keepTidy || this.toTidy === this.graph)) this.toTidy = draft.graph;
    [this.future, this.#changedAt] = [[], Date.now()];
    if (select) [this.selection, this.selectedWire] = [new Set(select), undefined];
    this.#show(draft, typedIn);
  }

  undo() {
    this.#travel(this.past, this.future);
  }

  redo() {
    this.#travel(this.future, this.past);
  }

  /** @param {Iterable<string>} ids @param {Wire} [wire] */
  select(ids, wire) {
    [this.selection, this.selectedWire] = [new Set(ids), wire];
    this.tell();
  }

  /** @param {Draft} draft The one that was sent. @param {number} version */
  markSaved(draft, version) {
    const base = baseOf(draft, version);
    /** @param {Draft} each */
    const rebased = (each) => {
      if (each.base.name !== draft.base.name || each.base.version !== draft.base.version)
        return each;
      // Undo must not take a flow that was new back to a name that it never had.
      const isUnnamed = !each.base.version && each.graph.name !== base.name;
      return { ...each, base, graph: isUnnamed ? { ...each.graph, name: base.name } : each.graph };
    };
    [this.past, this.future] = [this.past.map(rebased), this.future.map(rebased)];
    this.saved = rebased(draft);
    this.#show(rebased(this.draft));
  }

  /** @param {Draft[]} from @param {Draft[]} to */
  #travel(from, to) {
    const draft = from.pop();
    if (!draft) return;
    to.push(this.draft);
    this.#show(draft);
  }

  /** @param {Draft} draft */
  #show(draft, typedIn = "") {
    [this.draft, this.typedIn] = [draft, typedIn];
    const left = [...this.selection].filter((id) => draft.positions.has(id));
    if (left.length < this.selection.size) this.selection = new Set(left);
    this.selectedWire = draft.graph.wires.find((wire) => wire === this.selectedWire);
    this.tell();
  }
}

/** @param {FlowNode} node @returns {Box} */
function boxOf(node) {
  const { name: kind, label: kindName, family, ports, bodyPort } = kindOf(node);
  const place = { owner: "", branch: "", depth: 0 };
  const look = { title: node.label || node.id, summary: "", hasUndo: "undo" in node };
  return { id: node.id, kind, kindName, family, ports, bodyPort, ...place, ...look };
}
