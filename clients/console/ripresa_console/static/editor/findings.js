// All that is wrong with the draft, in one list. Each entry leads to its field.

/** @import { Editor } from "./editor.js" */
/** @import { Panel } from "./panel.js" */
/** @import { Finding } from "./types.js" */

import { byId, html, replace } from "../canvas/dom.js";
import { t } from "./opening.js";
import { watcher, withCode } from "./widgets.js";

/** @param {Finding[]} findings @param {(finding: Finding) => void} go */
export function findingList(findings, go) {
  const items = findings.map((finding, index) => {
    const place = html("strong", {}, finding.node || t("flow"));
    const attributes = {
      type: "button",
      class: finding.severity,
      "data-key": index,
      onclick: () => go(finding),
    };
    return html(
      "li",
      {},
      html(
        "button",
        attributes,
        place,
        " ",
        finding.field && html("code", { class: "quiet" }, finding.field),
        " ",
        withCode(finding.message),
      ),
    );
  });
  return html("ul", { class: "finding-list" }, ...items);
}

/** Returns what goes to a finding. @param {Editor} editor @param {Panel} panel */
export function showFindings(editor, panel) {
  /** @param {Finding} finding */
  function go({ node, field, wire }) {
    const stands = wire && editor.graph.wires.includes(wire);
    editor.select(!stands && editor.nodeOf(node) ? [node] : [], stands ? wire : undefined);
    panel.focus(field);
  }

  const hasChanged = watcher();
  editor.listen(() => {
    byId("editor").dataset.checked = `${editor.checked === editor.graph}`;
    if (!editor.checked || !hasChanged(editor.findings)) return;
    const { error = [], warning = [] } = Object.groupBy(editor.findings, (each) => each.severity);
    const counts = [
      error.length > 0 && t("errors", { count: error.length }),
      warning.length > 0 && t("warnings", { count: warning.length }),
    ];
    const text = counts.filter(Boolean).join(" · ") || t("no_findings");
    // Saying it again would have a screen reader read it again.
    if (byId("tally").textContent !== text) byId("tally").textContent = text;
    byId("findings").className = error.length ? "error" : warning.length ? "warning" : "clean";
    replace(
      byId("all-findings"),
      editor.findings.length > 0 && findingList([...error, ...warning], go),
    );
  });
  return go;
}
