// Keeps the draft in the browser until it is saved or its author signs out, so it outlives a reload
// or an expired session. A flow may have several, and a tab replaces only the one that it has shown.
// Each tab has its own copy too, so that two tabs on one flow do not swap drafts in a reload.

/** @import { Editor } from "./editor.js" */
/** @import { Draft } from "./types.js" */

import { keyFor, onSignOutElsewhere, shareDraft, sharedDrafts, stampTab } from "../kept.js";
import { toJson } from "./json.js";
import { opening, t } from "./opening.js";
import { leaveField, toast, watcher } from "./widgets.js";

const PAUSE = 300;

/** All new flows share one key. @param {Editor} editor @param {"draft" | "trial"} what */
export function keyOf({ saved: { base } }, what = "draft") {
  return keyFor(what, opening.owner, base.version ? base.name : "");
}

/** This tab's own, or else the newest. @param {Editor} editor @returns {[Draft, typedYaml: string | undefined] | undefined} */
export function keptDraft(editor) {
  try {
    const key = keyOf(editor);
    const kept = JSON.parse(sessionStorage.getItem(key) ?? sharedDrafts(key)[0]?.text ?? "null");
    if (!kept) return undefined;
    const { typedYaml, ...draft } = kept;
    return [{ ...draft, positions: new Map(draft.positions) }, typedYaml];
  } catch {
    return undefined; // The browser keeps nothing for this site.
  }
}

/** Returns whether the flow has drafts besides this tab's. @param {Editor} editor */
export function keepDrafts(editor) {
  const hasChanged = watcher();
  let [key, timer, isKept] = [keyOf(editor), 0, true];
  /** @type {string | null} */
  let written = null;
  // Whether another tab has opened this one's draft, and then changed or discarded it.
  let isReplaced = false;
  // Whether its author has agreed to lose it by signing out.
  let isGivenUp = false;

  const sharedCopies = () => sharedDrafts(key).filter(({ text }) => text === written);

  function keep() {
    clearTimeout(timer);
    timer = 0;
    const { draft, typedYaml } = editor;
    try {
      sessionStorage.removeItem(key);
      for (const copy of sharedCopies()) localStorage.removeItem(copy.key);
      [key, written] = [keyOf(editor), null];
      if (editor.hasUnsavedWork) {
        stampTab(opening.owner);
        written = toJson({ ...draft, positions: [...draft.positions], typedYaml });
        sessionStorage.setItem(key, written);
        if (!sharedCopies().length) shareDraft(key, written);
      }
      [isKept, isReplaced] = [true, false];
    } catch {
      if (isKept) toast(t("not_kept"));
      isKept = false;
    }
  }

  editor.listen(() => {
    if (!hasChanged(editor.draft, editor.saved, editor.typedYaml)) return;
    isGivenUp = false;
    timer ||= setTimeout(keep, PAUSE);
  });
  for (const name of ["pagehide", "signing-out"]) addEventListener(name, () => timer && keep());
  addEventListener("storage", ({ oldValue, newValue }) => {
    if (written && [oldValue, newValue].includes(written)) isReplaced = newValue !== written;
  });
  addEventListener("signed-out", () => {
    isGivenUp = isKept;
  });
  // The draft must not stay on the screen either. If the other tab could not see it to ask about
  // it, the browser asks here.
  onSignOutElsewhere(opening.owner, () => {
    isGivenUp = isKept && !isReplaced;
    location.assign("/sign-in");
  });
  addEventListener("beforeunload", (event) => {
    if (!isGivenUp) leaveField();
    if (timer) keep();
    if (isGivenUp) return;
    // A tab's own copy goes when it is closed, and another tab may have taken the shared one.
    if (editor.hasUnsavedWork && !(isKept && sharedCopies().length)) event.preventDefault();
  });
  hasChanged(editor.draft, editor.saved, editor.typedYaml);
  keep();
  return sharedDrafts(key).some(({ text }) => text !== written);
}
