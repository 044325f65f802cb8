// A node's wires in the panel, port by port and in the order in which they are followed.

/** @import { Box, Wire } from "../canvas/types.js" */
/** @import { Editor } from "./editor.js" */

import { html } from "../canvas/dom.js";
import { portOf } from "../canvas/geometry.js";
import { nameOf, offer } from "./actions.js";
import { wiresOf, withoutWire, withWireEarlier } from "./edits.js";
import { t } from "./opening.js";
import { announce, iconButton, withCode } from "./widgets.js";

/** Its own, and any other that a wire names. @param {Box} box @param {Wire[]} leaving */
export function portsOf(box, leaving) {
  return [...new Set([...box.ports, ...leaving.map(portOf)])];
}

/** @param {Editor} editor @param {Box} box @param {() => void} afterAdding */
export function wiringOf(editor, box, afterAdding) {
  const leaving = editor.graph.wires.filter((wire) => wire.source === box.id);
  const ports = portsOf(box, leaving).map((port) => {
    const from = { source: box.id, port };
    const title = t("wire_from", { name: nameOf(from) });
    const add = iconButton(
      "plus",
      title,
      async () => (await offer(editor, { from })) && afterAdding(),
    );
    const rows = wiresOf(editor.graph, from).map((wire, index) =>
      wireRow(editor, wire, index, add, afterAdding),
    );
    const head = html("div", { class: "line" }, html("code", {}, port), add);
    return html("div", { class: "port-wires" }, head, rows.length > 0 && html("ol", {}, ...rows));
  });
  return ports.length ? [html("h3", {}, t("wires")), ...ports] : [];
}

/**
 * @param {Editor} editor
 * @param {Wire} wire
 * @param {number} index
 * @param {HTMLElement} anchor Takes the focus when the button that had it goes.
 * @param {() => void} afterAdding
 */
function wireRow(editor, wire, index, anchor, afterAdding) {
  const name = `${nameOf({ source: wire.source, port: portOf(wire) })} → ${wire.target}`;
  const findings = editor.findings.filter((finding) => finding.wire === wire);
  const earlier = () => {
    anchor.focus();
    editor.change(withWireEarlier(editor.draft, wire));
    announce(`${index}. ${name}`);
  };
  const remove = () => {
    anchor.focus();
    editor.change(withoutWire(editor.draft, wire));
    announce(t("removed", { name }));
  };
  const insert = async () => (await offer(editor, { into: wire })) && afterAdding();
  return html(
    "li",
    {},
    html(
      "div",
      { class: "line" },
      html("span", {}, wire.target),
      index > 0 && iconButton("up", t("earlier", { name }), earlier),
      iconButton("plus", t("insert_in", { name }), insert),
      iconButton("remove", t("remove_this", { name }), remove),
    ),
    html(
      "div",
      { class: "findings" },
      ...findings.map((each) => html("p", { class: each.severity }, withCode(each.message))),
    ),
  );
}
