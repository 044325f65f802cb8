// The keyboard's shortcuts, and the clipboard. In a text field, keys mean what they do anywhere.

/** @import { Editor } from "./editor.js" */

import { GRID } from "../canvas/geometry.js";
import { ARROWS } from "../canvas/viewport.js";
import { atSelection, copied, duplicate, offer, paste, removeSelected } from "./actions.js";
import { moved } from "./edits.js";
import { messageOf } from "./server.js";
import { toast } from "./widgets.js";

/** @param {string} selector */
const isFocusIn = (selector) => Boolean(document.activeElement?.closest(selector));
const isOnGraph = () => isFocusIn("#canvas, #nodes");

/**
 * @param {Editor} editor
 * @param {{ save(): void, toPanel(): void, toGraph(): void }} go
 */
export function handleKeys(editor, go) {
  /** @type {Record<string, () => unknown>} */
  const outsideFields = {
    "ctrl z": () => editor.undo(),
    "ctrl shift z": () => editor.redo(),
    "ctrl y": () => editor.redo(),
  };
  /** @type {Record<string, () => unknown>} */
  const onGraph = {
    "ctrl a": () => editor.select(editor.draft.positions.keys()),
    "ctrl d": () => duplicate(editor),
    delete: () => removeSelected(editor),
    backspace: () => removeSelected(editor),
    escape: () => editor.select([]),
    "/": async () => (await offer(editor, atSelection(editor))) && go.toPanel(),
  };

  /** @param {KeyboardEvent} event */
  function commandFor({ key, ctrlKey, metaKey, shiftKey }) {
    const name =
      (ctrlKey || metaKey ? (shiftKey ? "ctrl shift " : "ctrl ") : "") + key?.toLowerCase();
    if (name === "ctrl s") return go.save;
    if (name === "escape" && isFocusIn("#side")) return go.toGraph;
    if (name === "enter" && isFocusIn("#canvas")) return go.toPanel;
    if (isFocusIn("input, textarea, select")) return undefined;
    return outsideFields[name] ?? (isOnGraph() ? onGraph[name] : undefined);
  }

  document.addEventListener("keydown", (event) => {
    const command = !event.defaultPrevented && !isFocusIn("dialog") && commandFor(event);
    if (!command) return;
    event.preventDefault();
    command();
  });
  // Before the canvas would pan.
  document.addEventListener(
    "keydown",
    (event) => {
      const arrow = ARROWS[event.key];
      if (!(arrow && editor.selection.size && isFocusIn("#canvas"))) return;
      event.preventDefault();
      const step = event.shiftKey ? 5 * GRID : GRID;
      editor.change(moved(editor.draft, editor.selection, [arrow[0] * step, arrow[1] * step]), {
        typedIn: "arrows",
      });
    },
    { capture: true },
  );

  for (const name of /** @type {const} */ (["copy", "cut"])) {
    document.addEventListener(name, (event) => {
      const text = isOnGraph() && copied(editor);
      if (!text) return;
      event.preventDefault();
      event.clipboardData?.setData("text/plain", text);
      if (name === "cut") removeSelected(editor);
    });
  }
  document.addEventListener("paste", (event) => {
    const text = isOnGraph() && event.clipboardData?.getData("text/plain");
    if (text) paste(editor, text).catch((error) => toast(messageOf(error)));
  });
}
