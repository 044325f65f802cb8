// The flow as a list, each node after all that lead to it. It is made for keys and screen readers.

/** @import { Box, Wire } from "../canvas/types.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Panel } from "./panel.js" */
/** @import { Finding } from "./types.js" */

import { byId, focusOn, html, replace } from "../canvas/dom.js";
import { portOf } from "../canvas/geometry.js";
import { icon } from "../canvas/icons.js";
import { nameOf, offer } from "./actions.js";
import { t } from "./opening.js";
import { iconButton, watcher, withCode } from "./widgets.js";
import { portsOf } from "./wiring.js";

export class List {
  element = byId("nodes");

  /** @param {Editor} editor @param {Panel} panel */
  constructor(editor, panel) {
    this.editor = editor;
    this.panel = panel;
    const [hasChanged, isOtherSelected] = [watcher(), watcher()];
    editor.listen(() => {
      if (byId("list-view").hidden) return;
      const isRedrawn = hasChanged(editor.boxes, editor.graph.wires, editor.findings);
      if (isRedrawn) this.#draw();
      if (isOtherSelected(editor.selection) || isRedrawn) this.#markSelected();
    });
    this.element.addEventListener("keydown", (event) => this.#steer(event));
  }

  /** Goes to the selected node, or else to the first. */
  focus() {
    if (!focusOn(this.element, "[aria-current]")) focusOn(this.element, ".node");
  }

  #draw() {
    const { boxes, graph, findings } = this.editor;
    const wires = Map.groupBy(graph.wires, (wire) => wire.source);
    const found = Map.groupBy(findings, (finding) => finding.node);
    const hadFocus = this.element.contains(document.activeElement);
    replace(
      this.element,
      ...boxes.map((box) => this.#row(box, wires.get(box.id) ?? [], found.get(box.id) ?? [])),
    );
    if (hadFocus && !this.element.contains(document.activeElement)) this.focus();
  }

  #markSelected() {
    for (const button of this.element.querySelectorAll(".node")) {
      button.ariaCurrent = this.editor.selection.has(button.getAttribute("data-key") ?? "")
        ? "true"
        : null;
    }
  }

  /** @param {Box} box @param {Wire[]} leaving @param {Finding[]} findings */
  #row(box, leaving, findings) {
    const within =
      box.owner && t(box.branch ? "in_branch" : "in_body", { name: box.owner, branch: box.branch });
    const about = [box.kindName, box.title !== box.id && box.id, within, box.summary]
      .filter(Boolean)
      .join(" · ");
    // No field is named here, so what two fields share is said once.
    const distinct = [...new Map(findings.map((each) => [each.message, each])).values()];
    const open = () => {
      this.editor.select([box.id]);
      this.panel.focus();
    };
    const name = html("span", {}, html("strong", {}, box.title), " ", html("small", {}, about));
    const row = html(
      "li",
      { class: box.depth ? "inner" : "" },
      html(
        "button",
        { type: "button", class: "node", "data-key": box.id, onclick: open },
        icon(box.kind, box.family),
        name,
      ),
      html(
        "div",
        { class: "ports" },
        ...portsOf(box, leaving).map((port) => this.#port(box, port, leaving)),
      ),
      html(
        "div",
        { class: "findings" },
        ...distinct.map((each) => html("p", { class: each.severity }, withCode(each.message))),
      ),
    );
    row.style.setProperty("--depth", `${Math.min(box.depth, 6)}`);
    return row;
  }

  /** @param {Box} box @param {string} port @param {Wire[]} leaving */
  #port(box, port, leaving) {
    const from = { source: box.id, port };
    const targets = leaving.filter((wire) => portOf(wire) === port).map((wire) => wire.target);
    const listed = targets.map((id, index) => (targets.length > 1 ? `${index + 1}. ${id}` : id));
    const add = async () => (await offer(this.editor, { from })) && this.panel.focus();
    return html(
      "span",
      {},
      html("code", {}, port),
      listed.length > 0 && ` → ${listed.join(", ")}`,
      iconButton("plus", t("wire_from", { name: nameOf(from) }), add),
    );
  }

  /** Up and down select a node, and with Shift several. @param {KeyboardEvent} event */
  #steer(event) {
    const rows = [...this.element.children];
    const here = rows.findIndex((row) => row.contains(document.activeElement));
    const to = { ArrowUp: here - 1, ArrowDown: here + 1, Home: 0, End: rows.length - 1 }[event.key];
    const ids = [here, to ?? -1].map((index) => this.editor.boxes[index]?.id);
    // A key that acts on the selection means the node that has the focus.
    if (/^(Delete|Backspace)$/.test(event.key) && !this.editor.selection.has(ids[0]))
      this.editor.select([ids[0]]);
    if (to === undefined || !ids[1]) return;
    event.preventDefault();
    this.editor.select(event.shiftKey ? [...this.editor.selection, ...ids] : [ids[1]]);
    focusOn(rows[to], ".node");
  }
}
