// Tries the draft on a virtual clock, again after each change, for as long as its tab is shown.

/** @import { Editor } from "./editor.js" */
/** @import { FlowNode, Mock, Outcome } from "./types.js" */

import { byId, html, replace } from "../canvas/dom.js";
import { stampTab } from "../kept.js";
import { keyOf } from "./keeping.js";
import { mockablesOf, mocksForm, undoOf } from "./mocks.js";
import { opening, t } from "./opening.js";
import { indented, namesIn, outcomeView } from "./outcome.js";
import { Samples } from "./samples.js";
import { ask, messageOf } from "./server.js";
import { download, toast, watcher, withCode } from "./widgets.js";

const PAUSE = 250;

export class Trial {
  /** Until the author has typed one, one is made up. @type {string | undefined} */
  #input;
  /** @type {Map<string, Mock[]>} */
  #mocks = new Map();
  /** @type {Outcome | null} */
  #last = null;
  #inputField = /** @type {HTMLTextAreaElement} */ (byId("trial-input"));
  #samples = new Samples({ nodes: [], wires: [] });
  #timer = 0;
  #turn = 0;

  /** @param {Editor} editor */
  constructor(editor) {
    this.editor = editor;
    const [hasChanged, isOtherSelected, isToggled] = [watcher(), watcher(), watcher()];
    editor.listen(() => {
      const isShown = !byId("trial").hidden;
      if (isToggled(isShown) && isShown) this.#listRuns();
      if (hasChanged(isShown && editor.graph)) isShown ? this.#restart() : this.#stop();
      if (isOtherSelected(editor.node?.id) && isShown) this.#draw();
    });
    this.#inputField.oninput = () => {
      this.#input = this.#inputField.value;
      this.#run(PAUSE);
    };
    byId("past-runs").onchange = ({ target }) =>
      this.takeFrom(/** @type {HTMLSelectElement} */ (target).value);
    byId("test-case").onclick = () =>
      ask("test-case", this.#question()).then(
        (text) => download(`${editor.graph.name || "flow"}.test.yaml`, text),
        (error) => toast(messageOf(error)),
      );
    // What was set for one new flow is not for the next.
    if (editor.isChanged || editor.baseVersion) this.#recall();
  }

  /** The old id keeps its mocks too, for Undo. @param {string} old @param {string} id */
  followRename(old, id) {
    for (const [from, to] of [
      [old, id],
      [undoOf(old), undoOf(id)],
    ]) {
      const mocks = this.#mocks.get(from);
      if (mocks) this.#mocks.set(to, mocks);
    }
  }

  /** The names below one, in the data of the last trial. @param {string} name */
  namesBelow(name) {
    return namesIn(name, this.#inputField.value, this.#last);
  }

  /** @param {FlowNode} node */
  #mocksOf(node) {
    return this.#mocks.get(node.id) ?? [this.#samples.mockOf(node)];
  }

  #question() {
    const { graph } = this.editor;
    const mocks = graph.nodes.flatMap(mockablesOf).map((each) => [each.id, this.#mocksOf(each)]);
    return {
      graph,
      trial: { input: this.#inputField.value, mocks: Object.fromEntries(mocks) },
    };
  }

  #restart() {
    this.#samples = new Samples(this.editor.graph);
    this.#inputField.value = this.#input ?? this.#samples.input;
    this.#draw();
    this.#run(0);
  }

  #stop() {
    clearTimeout(this.#timer);
    this.#turn++;
    if (this.editor.outcome) this.#publish(null);
  }

  /** With a node selected, only what concerns that node. */
  #draw() {
    const { node, graph } = this.editor;
    const forms = (node ? [node] : graph.nodes).flatMap(mockablesOf).map((each) =>
      mocksForm(each, this.#mocksOf(each), (mocks) => {
        this.#mocks.set(each.id, mocks);
        this.#run(PAUSE);
      }),
    );
    replace(byId("mocks"), forms.length > 0 && html("h2", {}, t("mocks")), ...forms);
    this.#drawSteps();
  }

  #drawSteps() {
    const { outcome } = this.editor;
    replace(byId("trial-steps"), ...(outcome ? outcomeView(this.editor, outcome) : []));
  }

  /** @param {number} pause */
  #run(pause) {
    clearTimeout(this.#timer);
    const turn = ++this.#turn;
    this.#timer = setTimeout(async () => {
      this.#remember();
      /** @type {Outcome | string} */
      const outcome = await ask("try", this.#question()).catch(messageOf);
      if (turn !== this.#turn) return;
      this.#publish(typeof outcome === "string" ? null : outcome);
      byId("verdict").replaceChildren(...verdictOf(outcome));
    }, pause);
  }

  /** @param {Outcome | null} outcome */
  #publish(outcome) {
    this.#last = outcome ?? this.#last;
    this.editor.outcome = outcome;
    byId("test-case").hidden = !outcome;
    this.#drawSteps();
    this.editor.tell();
  }

  async #listRuns() {
    const { name, version } = this.editor.draft.base;
    /** @type {{ id: string, key: string, state: string, time: string }[]} */
    const runs = version ? await ask("runs", { name }).catch(() => []) : [];
    const options = runs.map(({ id, key, state, time }) => {
      const when = new Date(time).toLocaleString(document.documentElement.lang, {
        dateStyle: "short",
        timeStyle: "short",
      });
      return html("option", { value: id }, `${when} · ${state} · ${key || id.slice(-8)}`);
    });
    byId("past-runs").replaceChildren(html("option", { value: "" }, "–"), ...options);
    byId("past").hidden = !runs.length;
  }

  /** @param {string} runId */
  async takeFrom(runId) {
    if (!runId) return;
    try {
      const { input, mocks } = await ask("past-trial", { name: runId });
      [this.#input, this.#mocks] = [indented(input), new Map(Object.entries(mocks))];
      for (const mock of [...this.#mocks.values()].flat()) mock.json = indented(mock.json ?? "");
      this.#restart();
    } catch (error) {
      toast(messageOf(error));
    }
  }

  // These may hold a real run's data, so they are kept only for as long as the tab is open.
  #remember() {
    try {
      stampTab(opening.owner);
      sessionStorage.setItem(
        keyOf(this.editor, "trial"),
        JSON.stringify([this.#input, [...this.#mocks]]),
      );
    } catch {
      // They are too large to outlive a reload.
    }
  }

  #recall() {
    try {
      const [input, mocks] = JSON.parse(
        sessionStorage.getItem(keyOf(this.editor, "trial")) ?? "[]",
      );
      [this.#input, this.#mocks] = [input ?? undefined, new Map(mocks)];
    } catch {
      // The browser keeps nothing for this site.
    }
  }
}

/** @param {Outcome | string} outcome Or why there is none. */
function verdictOf(outcome) {
  if (typeof outcome === "string") return [html("p", { class: "notice bad" }, withCode(outcome))];
  const badge = html("span", { class: `badge ${outcome.state}` }, t(outcome.state));
  const time = html("span", {}, t("virtual_time", { time: outcome.elapsed }));
  const failure = outcome.failure ? [html("p", { class: "notice bad" }, outcome.failure)] : [];
  return [html("p", { class: "line" }, badge, time), ...failure];
}
