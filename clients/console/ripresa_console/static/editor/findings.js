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
  function list() {
    byId("editor").dataset.checked = `${editor.checked === editor.graph}`;
    const mistakes = panel.mistakes.map((each) => each.textContent ?? "");
    if (!editor.checked || !hasChanged(editor.findings, mistakes.join())) return;
    const node = editor.node?.id ?? "";
    /** @type {Finding[]} */
    const unapplied = mistakes.map((message) => ({ node, field: "", message, severity: "error" }));
    const all = [...unapplied, ...editor.findings];
    const { error = [], warning = [] } = Object.groupBy(all, (each) => each.severity);
    const counts = [
      error.length > 0 && t("errors", { count: error.length }),
      warning.length > 0 && t("warnings", { count: warning.length }),
    ];
    const text = counts.filter(Boolean).join(" · ") || t("no_findings");
    // Saying it again would have a screen reader read it again.
    if (byId("tally").textContent !== text) byId("tally").textContent = text;
    byId("findings").className = error.length ? "error" : warning.length ? "warning" : "clean";
    /** @param {Finding} each */
    const open = (each) => (unapplied.includes(each) ? panel.showMistake() : go(each));
    replace(byId("all-findings"), all.length > 0 && findingList([...error, ...warning], open));
  }
  editor.listen(list);
  // What the draft could not take changes nothing in the editor, so only the panel shows it.
  new MutationObserver(list).observe(panel.element, { childList: true, subtree: true });
  return go;
}
