// The flow as YAML: to read, to edit, to import and to export. What is refused changes nothing.

/** @import { Editor } from "./editor.js" */

import { byId } from "../canvas/dom.js";
import { ownPositions, placesIn } from "./editor.js";
import { t } from "./opening.js";
import { ask, encoded, messageOf } from "./server.js";
import { download, toast, watcher } from "./widgets.js";

const LARGEST_FILE = 2 << 20;

export class Source {
  #text = /** @type {HTMLTextAreaElement} */ (byId("yaml"));
  #hasChanged = watcher();
  #applying = Promise.resolve();

  /** @param {Editor} editor @param {() => void} afterImport */
  constructor(editor, afterImport) {
    this.editor = editor;
    const file = /** @type {HTMLInputElement} */ (byId("file"));
    editor.listen(() => this.#refresh());
    this.#text.oninput = () => this.#setTyped(true);
    byId("apply").onclick = () => this.apply();
    byId("revert").onclick = () => this.#setTyped(false);
    byId("import").onclick = () => file.click();
    file.onchange = async () => {
      const [chosen] = file.files ?? [];
      if (chosen && (await this.#read(chosen.name, chosen, {}))) {
        toast(t("imported", { name: chosen.name }));
        afterImport();
      }
      file.value = "";
    };
    byId("export").onclick = async () => {
      if (!(await this.apply())) return;
      const { graph } = editor;
      await ask("write", { graph }).then(
        (text) => download(`${graph.name || "flow"}.yaml`, text),
        (error) => this.#say(error),
      );
    };
  }

  get #isTyped() {
    return this.editor.typedYaml !== undefined;
  }

  /** Goes on with what was typed before the page was left. @param {string} text */
  resume(text) {
    Object.assign(this.#text, { value: text, readOnly: false });
    this.#setTyped(true);
  }

  /** Takes what was typed into the draft. Returns whether none is left over. */
  async apply() {
    this.#applying = this.#applying.then(async () => {
      const positions = ownPositions(this.editor.draft);
      if (this.#isTyped) await this.#read("YAML", new Blob([this.#text.value]), positions);
    });
    await this.#applying;
    return !this.#isTyped;
  }

  /** @param {string} name @param {Blob} file @param {object} positions */
  async #read(name, file, positions) {
    try {
      if (file.size > LARGEST_FILE) throw new Error(`${name}: ${t("too_large")}`);
      const text = this.#text.value;
      const { graph, scene } = await ask("import", { name, data: await encoded(file), positions });
      // What was typed while the server read is still to be applied.
      const isLeftOver = this.#isTyped && this.#text.value !== text;
      this.editor.change({ ...this.editor.draft, graph, ...placesIn(scene) }, { select: [] });
      this.#setTyped(isLeftOver);
      return true;
    } catch (error) {
      this.#say(error);
      return false;
    }
  }

  /** @param {unknown} error */
  #say(error) {
    byId("refusal").textContent = `${t("import_refused")}\n${messageOf(error)}`;
    byId("refusal").hidden = false;
  }

  /** @param {boolean} isTyped */
  #setTyped(isTyped) {
    this.editor.typedYaml = isTyped ? this.#text.value : undefined;
    byId("typed").hidden = !isTyped;
    // The text would undo whatever was changed beside it.
    for (const id of ["side", "palette", "add-node", "undo", "redo", "discard"])
      byId(id).inert = isTyped;
    if (!isTyped) {
      byId("refusal").hidden = true;
      this.#hasChanged = watcher();
    }
    this.editor.tell();
  }

  async #refresh() {
    const { graph } = this.editor;
    if (byId("yaml-view").hidden || this.#isTyped || !this.#hasChanged(graph)) return;
    // Typing in an older text would take the draft back to it.
    this.#text.readOnly = true;
    const text = await ask("write", { graph }).catch(() => null);
    if (text === null) this.#hasChanged = watcher();
    else if (graph === this.editor.graph)
      Object.assign(this.#text, { value: text, readOnly: false });
  }
}
