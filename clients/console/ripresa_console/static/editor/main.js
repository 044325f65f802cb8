// Puts the editor together. `editor.js` holds its state, and each other module is a view of that
// state or a way to change it.

import { byId } from "../canvas/dom.js";
import { atSelection, offer, tidy } from "./actions.js";
import { Board } from "./board.js";
import { keepChecking } from "./checking.js";
import { keepClicks } from "./clicks.js";
import { baseOf, Editor, placesIn } from "./editor.js";
import { showFindings } from "./findings.js";
import { handleGestures } from "./gestures.js";
import { keepDrafts, keptDraft } from "./keeping.js";
import { handleKeys } from "./keys.js";
import { List } from "./list.js";
import { opening, t } from "./opening.js";
import { showPalette } from "./palette.js";
import { Panel } from "./panel.js";
import { Saving } from "./saving.js";
import { messageOf } from "./server.js";
import { Source } from "./source.js";
import { showToolbar } from "./toolbar.js";
import { Trial } from "./trial.js";
import { tabs, toast } from "./widgets.js";

const { graph, scene, version, older } = opening;
const base = baseOf({ graph, ...placesIn(scene) }, version);
const editor = new Editor({ graph, ...placesIn(scene), base }, scene);

// A version to restore is a draft of its own, and any other stays kept beside it.
const [kept, typedYaml] = (!older && keptDraft(editor)) || [];
if (kept) editor.change(kept);
if (older) editor.change({ graph: older.graph, ...placesIn(older.scene), base });

const showSide = tabs(byId("side-tabs"), () => editor.tell());
const showView = tabs(byId("views"), async (view) => {
  editor.tell();
  // What was typed there must not be left behind.
  if (view !== "yaml-view" && !(await source.apply())) showView("yaml-view");
});

const board = new Board(editor);
const trial = new Trial(editor);
const panel = new Panel(editor, trial, () => showSide("properties"));
const list = new List(editor, panel);
const source = new Source(editor, () => board.open());
const saving = new Saving(editor, showFindings(editor, panel));

async function save() {
  // A field that hands over its value only when it is left.
  byId("save").focus();
  if (!(await source.apply())) return;
  const mistake = panel.showMistake();
  if (mistake) toast(`${t("cannot_save")}\n${mistake}`);
  else await saving.review();
}

byId("save").onclick = save;
byId("add-node").onclick = async () => (await offer(editor, atSelection(editor))) && panel.focus();
byId("tidy").onclick = () =>
  tidy(editor).then(
    () => board.open(),
    (error) => toast(messageOf(error)),
  );
handleKeys(editor, {
  save,
  toPanel: () => panel.focus(),
  toGraph: () => (byId("list-view").hidden ? board.canvas.focus() : list.focus()),
});
handleGestures(board);
for (const id of ["properties", "nodes", "trial", "all-findings"]) keepClicks(byId(id));
showPalette(board);
showToolbar(editor);
keepChecking(editor);
editor.tell();
board.open();
if (typedYaml !== undefined) {
  source.resume(typedYaml);
  showView("yaml-view");
}
const hasOtherDrafts = keepDrafts(editor);
const notes = [
  kept && t("draft_back"),
  older && t("restored", { version: older.version }),
  hasOtherDrafts && t("other_draft"),
].filter(Boolean);
if (notes.length) toast(notes.join(" "));
if (opening.run) trial.takeFrom(opening.run).then(() => showSide("trial"));
