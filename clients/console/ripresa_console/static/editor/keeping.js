// Keeps the draft in the browser until it is saved, so it outlives a reload or an ended session.
// Each tab has its own copy too, so that two tabs on one flow do not swap drafts in a reload.

/** @import { Editor } from "./editor.js" */
/** @import { Draft } from "./types.js" */

import { toJson } from "./json.js";
import { opening, t } from "./opening.js";
import { toast, watcher } from "./widgets.js";

const PAUSE = 300;

/** All new flows share one key. @param {Editor} editor */
export function keyOf({ saved: { base } }, what = "draft") {
  return `ripresa ${what} ${opening.owner} ${base.version ? base.name : ""}`;
}

/** @param {Editor} editor @returns {Draft | undefined} */
export function keptDraft(editor) {
  try {
    const key = keyOf(editor);
    const kept = JSON.parse(sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "null");
    return kept ? { ...kept, positions: new Map(kept.positions) } : undefined;
  } catch {
    return undefined; // The browser keeps nothing for this site.
  }
}

/** @param {Editor} editor */
export function keepDrafts(editor) {
  const hasChanged = watcher();
  let [key, timer, isKept] = [keyOf(editor), 0, true];
  // Only what this tab has shown is its to remove: the shared copy may be another tab's by now.
  /** @type {string | null} */
  let written = null;

  function keep() {
    clearTimeout(timer);
    timer = 0;
    const { draft } = editor;
    try {
      sessionStorage.removeItem(key);
      if (localStorage.getItem(key) === written) localStorage.removeItem(key);
      key = keyOf(editor);
      if (editor.isChanged) {
        written = toJson({ ...draft, positions: [...draft.positions] });
        for (const storage of [sessionStorage, localStorage]) storage.setItem(key, written);
      }
      isKept = true;
    } catch {
      if (isKept) toast(t("not_kept"));
      isKept = false;
    }
  }

  editor.listen(() => {
    if (hasChanged(editor.draft, editor.saved)) timer ||= setTimeout(keep, PAUSE);
  });
  addEventListener("pagehide", () => timer && keep());
  addEventListener("beforeunload", (event) => {
    if (timer) keep();
    // A tab's own copy goes when it is closed, and another tab may have taken the shared one.
    if (editor.isChanged && !(isKept && localStorage.getItem(key) === written))
      event.preventDefault();
  });
  keep();
}
