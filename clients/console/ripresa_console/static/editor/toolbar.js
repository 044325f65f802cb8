// The bar above the editor: what is being edited, whether it is saved, and undo.

/** @import { Editor } from "./editor.js" */

import { byId } from "../canvas/dom.js";
import { t } from "./opening.js";
import { toast, watcher } from "./widgets.js";

/** @param {Editor} editor */
export function showToolbar(editor) {
  byId("undo").onclick = () => editor.undo();
  byId("redo").onclick = () => editor.redo();
  byId("discard").onclick = () => {
    editor.change(editor.saved, { select: [] });
    toast(t("discarded"));
  };
  const isOtherSaved = watcher();
  editor.listen(() => {
    const { graph, saved, baseVersion, isChanged } = editor;
    byId("flow-name").textContent = graph.name || t("flow");
    byId("standing").textContent = isChanged || !baseVersion ? t("draft") : `v${baseVersion}`;
    byId("standing").className = isChanged || !baseVersion ? "badge pending" : "badge";
    byId("discard").hidden = !isChanged;
    byId("undo").ariaDisabled = `${!editor.past.length}`;
    byId("redo").ariaDisabled = `${!editor.future.length}`;
    if (!(isOtherSaved(saved) && saved.base.version)) return;
    const page = `/flows/${encodeURIComponent(saved.base.name)}`;
    byId("flow-name").setAttribute("href", page);
    document.title = `${saved.base.name} · ${t("title")} · Ripresa`;
    history.replaceState(null, "", `${page}/edit`);
    byId("sign-in-again").setAttribute("href", `/sign-in?back=${page}/edit`);
    document.querySelector("footer [name=back]")?.setAttribute("value", `${page}/edit`);
  });
}
