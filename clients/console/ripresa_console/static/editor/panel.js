// The properties of what is selected: a node, a wire, several nodes, or else the flow itself.

/** @import { Wire } from "../canvas/types.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Trial } from "./trial.js" */
/** @import { Draft, FlowNode } from "./types.js" */

import { byId, focusOn, html, replace } from "../canvas/dom.js";
import { portOf } from "../canvas/geometry.js";
import { icon } from "../canvas/icons.js";
import { duplicate, nameOf, offer, removeSelected } from "./actions.js";
import { renamed, withNode, withPortRenamed } from "./edits.js";
import { Form } from "./form.js";
import { forms, kindOf, t } from "./opening.js";
import { ask } from "./server.js";
import { button, comment, watcher } from "./widgets.js";
import { wiringOf } from "./wiring.js";

// What can follow `steps.` in an expression.
const NAME = /^[A-Za-z_]\w{0,63}$/;

export class Panel {
  element = byId("properties");
  #form = new Form(() => Promise.resolve({ names: [], filters: [] }));
  #wiring = html("div", { class: "wiring" });
  // A change that comes from the form must not rebuild it under the author's hands.
  #isWriting = false;

  /** @param {Editor} editor @param {Trial} trial @param {() => void} show Brings it to the front. */
  constructor(editor, trial, show) {
    this.trial = trial;
    this.editor = editor;
    this.show = show;
    const [isAnother, areWiresOthers, isOtherSelected] = [watcher(), watcher(), watcher()];
    editor.listen(() => {
      const { node, selectedWire, selection, graph, findings } = editor;
      const subject = node ?? selectedWire ?? (selection.size ? selection : graph);
      const isRebuilt = isAnother(subject) && !this.#isWriting;
      if (isRebuilt) this.#build();
      // The top says whose fields these are. Undo rebuilds the form too, and must not scroll it.
      if (isOtherSelected(node?.id, selectedWire) && isRebuilt) this.element.scrollTop = 0;
      if (areWiresOthers(graph.wires, findings, node?.id) || isRebuilt) this.#refresh();
    });
    for (const name of ["focusin", "pointerover"]) {
      this.element.addEventListener(name, ({ target }) => {
        const help = /** @type {Element} */ (target).closest(".field")?.querySelector(".help");
        if (help) byId("help").replaceChildren(...help.cloneNode(true).childNodes);
      });
    }
  }

  /** Goes to a field, or else to the first that says what the node does. */
  focus(path = "") {
    this.show();
    if (path && this.#form.focus(path)) return;
    if (!focusOn(this.element, ".settings :is(input, textarea, select, button)")) {
      focusOn(this.element, "input, textarea, button");
    }
  }

  /** For each field whose text the draft could not take, the element that says why. */
  get mistakes() {
    return [...this.element.querySelectorAll(".mistake:not(:empty)")];
  }

  /** Brings up the first such field, if there is one, and returns why. */
  showMistake() {
    const mistake = this.mistakes.at(0);
    if (mistake) this.show();
    mistake?.scrollIntoView({ block: "nearest" });
    return mistake?.textContent;
  }

  #build() {
    const { node, selectedWire, selection } = this.editor;
    this.#form = new Form((path) => this.#vocabulary(path));
    byId("help").replaceChildren();
    if (node) replace(this.element, ...this.#ofNode(node));
    else if (selectedWire) replace(this.element, ...this.#ofWire(selectedWire));
    else if (selection.size)
      replace(
        this.element,
        html("h2", {}, t("selected", { count: selection.size })),
        this.#buttons(),
      );
    else replace(this.element, ...this.#ofFlow());
  }

  #refresh() {
    const { node, selectedWire: wire, findings, boxes, selection } = this.editor;
    const box = boxes.find(({ id }) => id === node?.id);
    if (box) replace(this.#wiring, ...wiringOf(this.editor, box, () => this.focus()));
    const id = node?.id ?? (selection.size ? undefined : "");
    this.#form.show(
      findings.filter((each) =>
        wire ? each.wire === wire : each.node === id && each.wire?.source !== id,
      ),
    );
  }

  /** @param {string} path */
  async #vocabulary(path) {
    const { graph, node } = this.editor;
    /** @type {import("./completion.js").Vocabulary} */
    const { names, filters } = await ask("names", { graph, node: node?.id, part: path });
    return {
      names: [...new Set([...names, ...names.flatMap((name) => this.trial.namesBelow(name))])],
      filters,
    };
  }

  /** @param {Draft} draft @param {{ typedIn?: string, select?: string[] }} how */
  #write(draft, how) {
    this.#isWriting = true;
    this.editor.change(draft, how);
    this.#isWriting = false;
  }

  #ofFlow() {
    const fields = this.#form.message(forms.graph, this.editor.graph, "", (given, typedIn) => {
      const { nodes, wires } = this.editor.graph;
      this.#write({ ...this.editor.draft, graph: { ...given, nodes, wires } }, { typedIn });
    });
    return [
      html("h2", {}, t("flow")),
      this.#form.slot(""),
      ...fields,
      html("p", { class: "quiet" }, t("how")),
    ];
  }

  /** @param {Wire} wire */
  #ofWire(wire) {
    const name = `${nameOf({ source: wire.source, port: portOf(wire) })} → ${wire.target}`;
    const insert = button(t("insert"), () => offer(this.editor, { into: wire }));
    const remove = button(t("remove"), () => removeSelected(this.editor), "danger");
    const buttons = html("div", { class: "buttons" }, insert, remove);
    return [
      html("h2", {}, t("wire")),
      html("p", { class: "code" }, name),
      this.#form.slot(""),
      buttons,
    ];
  }

  /** @param {FlowNode} node */
  #ofNode(node) {
    const kind = kindOf(node);
    /** @param {string} name @returns {import("./form.js").Setter} */
    const setter = (name) => (value, path) => this.#setField(name, value, path);
    /** @type {HTMLElement[][]} */
    const [own, extras] = [[], []];
    for (const field of forms.node.filter(({ name }) => name !== "id")) {
      // A field that holds kinds, as `undo` does, is for nodes of those kinds.
      const applies =
        !field.fields || field.name in node || field.fields.some(({ name }) => name === kind.name);
      if (!applies) continue;
      (field.fields ? extras : own).push(
        this.#form.field(field, node[field.name], field.name, setter(field.name)),
      );
    }
    const settings = this.#form.message(
      kind.fields ?? [],
      node[kind.name],
      kind.name,
      setter(kind.name),
    );
    const title = html(
      "div",
      {},
      html("h2", {}, kind.label),
      html("p", { class: "quiet" }, comment(kind.help)),
    );
    return [
      html("div", { class: "subject" }, icon(kind.name, kind.family), title),
      this.#form.slot(""),
      html("div", { class: "pair" }, ...own, this.#idField(node)),
      html("div", { class: "settings" }, ...settings, ...extras),
      this.#wiring,
      !("trigger" in node) && this.#buttons(),
    ];
  }

  /** @param {string} name @param {any} value @param {string} path */
  #setField(name, value, path) {
    const { node, draft } = this.editor;
    if (!node) return;
    const changed = { ...node, [name]: value };
    if (value === undefined) delete changed[name];
    let next = withNode(draft, changed);
    if (path.endsWith(".port")) {
      const [old, now] = [node, changed].map((each) => valueAt(each, path));
      const isStillUsed = JSON.stringify(changed).includes(
        JSON.stringify({ port: old }).slice(1, -1),
      );
      if (old && now && !isStillUsed) {
        next = withPortRenamed(next, { source: node.id, port: old }, now);
        this.editor.amendBoxes(({ id, ports }) =>
          id === node.id ? { ports: ports.map((port) => (port === old ? now : port)) } : {},
        );
      }
    }
    this.#write(next, { typedIn: path && `${node.id} ${path}` });
  }

  /** @param {FlowNode} node */
  #idField(node) {
    const field = forms.node[0];
    const input = html("input", {
      id: "node-id",
      class: "code",
      value: node.id,
      "data-key": "id",
      spellcheck: "false",
      autocomplete: "off",
    });
    const mistake = html("p", { class: "mistake", role: "alert" });
    input.onchange = () => {
      const [old, id] = [this.editor.node?.id, input.value.trim()];
      const isTaken = id !== old && this.editor.nodeOf(id);
      mistake.textContent = isTaken ? t("id_taken") : NAME.test(id) ? "" : t("id_invalid");
      if (mistake.textContent || !old || id === old) return;
      const before = this.editor.node;
      const draft = renamed(this.editor.draft, new Map([[old, id]]));
      this.trial.followRename(old, id);
      const now = (/** @type {string} */ each) => (each === old ? id : each);
      this.editor.amendBoxes((box) => ({
        id: now(box.id),
        owner: now(box.owner),
        branch: now(box.branch),
      }));
      this.#write(draft, { select: [id] });
      // Its own fields may now say something else. The focus is given time to land first.
      if (JSON.stringify({ ...before, id }) === JSON.stringify(this.editor.node)) return;
      setTimeout(() => {
        this.#build();
        this.#refresh();
      });
    };
    const help = html("p", { class: "help", hidden: true }, comment(field.help));
    return html(
      "div",
      { class: "field" },
      html("label", { for: input.id }, field.label),
      help,
      input,
      mistake,
    );
  }

  #buttons() {
    const copy = button(t("duplicate"), () => duplicate(this.editor));
    return html(
      "div",
      { class: "buttons" },
      copy,
      button(t("remove"), () => removeSelected(this.editor), "danger"),
    );
  }
}

/** @param {any} value @param {string} path Such as `switch.cases[0].port`. */
function valueAt(value, path) {
  return path.split(/\W+/).reduce((inner, name) => inner?.[name], value);
}
