// Has the server check and lay out the draft after each change. One question is open at a time.

/** @import { Editor } from "./editor.js" */
/** @import { Finding, Graph } from "./types.js" */

import { placesIn } from "./editor.js";
import { ask, messageOf, Refusal } from "./server.js";
import { watcher } from "./widgets.js";

const [AFTER_TYPING, AFTER_TROUBLE] = [200, 3000];

/** @param {Editor} editor */
export function keepChecking(editor) {
  const hasChanged = watcher();
  let timer = 0;
  let isAsking = false;

  /** @param {number} pause */
  function checkAfter(pause) {
    clearTimeout(timer);
    timer = setTimeout(check, pause);
  }

  async function check() {
    if (isAsking) return;
    const { graph } = editor;
    isAsking = true;
    try {
      const { findings, scene } = await ask("check", { graph });
      editor.scene = scene;
      editor.findings = findings.map((/** @type {Finding} */ each) => placed(each, graph));
      if (editor.toTidy === graph && editor.graph === graph) {
        if (editor.draft.isTidy) editor.draft = { ...editor.draft, ...placesIn(scene) };
        editor.toTidy = undefined;
      }
    } catch (error) {
      if (!(error instanceof Refusal)) return checkAfter(AFTER_TROUBLE);
      editor.findings = [{ node: "", field: "", message: messageOf(error), severity: "error" }];
    } finally {
      isAsking = false;
    }
    editor.checked = graph;
    if (editor.graph !== graph) checkAfter(0);
    editor.tell();
  }

  editor.listen(() => hasChanged(editor.graph) && checkAfter(editor.typedIn ? AFTER_TYPING : 0));
}

/** Positions in lists mean nothing once the draft has changed. @param {Finding} finding @param {Graph} graph */
function placed(finding, graph) {
  const wire = graph.wires[Number(/^wires\[(\d+)]/.exec(finding.field)?.[1])];
  return { ...finding, wire, field: finding.field.replace(/^nodes\[\d+]\.?/, "") };
}
