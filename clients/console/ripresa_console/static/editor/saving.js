// Saves the draft, after showing how it differs. A version that came in between is merged first.

/** @import { Child } from "../canvas/dom.js" */
/** @import { Editor } from "./editor.js" */
/** @import { Draft, Finding } from "./types.js" */

import { byId, focusOn, html } from "../canvas/dom.js";
import { baseOf, movedIn, ownPositions, placesIn } from "./editor.js";
import { freeIds, renamed, withGraph } from "./edits.js";
import { findingList } from "./findings.js";
import { t } from "./opening.js";
import { ask, messageOf, Refusal } from "./server.js";
import { button, toast, withCode } from "./widgets.js";

/** @typedef {[node: string, lines: [sign: string, line: string][]][]} Changes */

export class Saving {
  #dialog = /** @type {HTMLDialogElement} */ (byId("saving"));

  /** @param {Editor} editor @param {(finding: Finding) => void} goTo */
  constructor(editor, goTo) {
    this.editor = editor;
    this.goTo = goTo;
  }

  /** @param {string} note What a merge has to say. */
  async review(note = "") {
    const { editor } = this;
    const { graph, baseVersion: version } = editor;
    const name = graph.name ?? "";
    if (!name) return this.#askForName([], t("needs_name"));
    try {
      /** @type {Finding[]} */
      const findings = (await ask("check", { graph })).findings;
      const errors = findings.filter((each) => each.severity === "error");
      if (errors.length === 1 && errors[0].field === "name")
        return this.#askForName([], errors[0].message);
      if (errors.length) return this.#showErrors(errors, note);
      /** @type {{ newest: number, savedBy: string, changes: Changes }} */
      const { newest, savedBy, changes } = await ask("review", { graph, version });
      // The answer is about a draft that has changed meanwhile.
      if (editor.graph !== graph || editor.baseVersion !== version) return void this.review(note);
      const [title, diff] = [t("save_title", { name }), diffOf(changes)];
      const warnings = findings.length > 0 && this.#list(findings);
      if (!newest) {
        this.#askForName([warnings, ...diff]);
      } else if (!version) {
        this.#askForName([], t("name_taken", { name }));
      } else if (newest !== version) {
        const news = notice(t("overtaken", { name: savedBy, version: newest }));
        this.#show(title, [news, ...diff], t("merge"), () => this.#merge(editor.draft));
      } else {
        const what = html("p", {}, changes.length ? t("will_be") : t("only_layout"));
        const body = [notice(note), what, warnings, ...diff];
        this.#show(title, body, t("save"), () => this.#save(newest));
      }
    } catch (error) {
      this.#fail(error);
    }
  }

  /**
   * A flow keeps its name for good, so this is the last moment to give it one.
   * @param {Child[]} body
   * @param {string} mistake In the name that it has.
   */
  #askForName(body, mistake = "") {
    const { editor } = this;
    const { name } = editor.graph;
    const said = html("p", { id: "name-mistake", class: "mistake" }, withCode(mistake));
    const attributes = { id: "new-name", autocomplete: "off", "aria-describedby": said.id };
    const input = html("input", { value: name, ...attributes });
    const label = html("label", { for: input.id }, t("name"));
    const field = html("div", { class: "field" }, label, input, said);
    const confirm = this.#show(t("new"), [field, ...body], t("save"), () => {
      const typed = input.value.trim();
      if (typed !== name) editor.change(withGraph(editor.draft, { name: typed }));
      // With a mistake, no changes were on show. With its old name back, others were.
      if (mistake || (typed !== name && editor.baseVersion)) return this.review();
      return typed === name ? this.#save(0) : this.#save(0).catch(() => this.review());
    });
    input.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      confirm.click();
    };
    const isMadeUp = !editor.saved.base.version && name === editor.saved.base.name;
    if (!(mistake || isMadeUp)) return;
    input.focus();
    input.select();
  }

  /** @param {number} expected */
  async #save(expected) {
    const { draft } = this.editor;
    // A colleague may have moved boxes, which makes no version. That stands where we have not.
    const moved = movedIn(draft);
    const isUntouched = !moved.length && draft.isTidy === draft.base.isTidy;
    const positions = isUntouched && expected ? null : ownPositions(draft);
    const version = await ask("save", { graph: draft.graph, version: expected, positions, moved });
    this.#dialog.close();
    this.editor.markSaved(draft, version);
    toast(t("saved", { version }));
  }

  /** @param {Draft} draft @param {string[]} newIds Of our nodes, where the colleague's have the old ones. @returns {Promise<void>} */
  async #merge(draft, newIds = []) {
    const { editor } = this;
    const before = editor.graph;
    const [positions, moved] = [ownPositions(draft), movedIn(draft)];
    const question = { graph: draft.graph, version: editor.baseVersion, positions, moved };
    const { namesakes, taken, graph, scene, newest, clashes } = await ask("merge", question);
    if (editor.graph !== before) return this.review();
    if (namesakes) {
      const names = freeIds(namesakes, [...taken, ...draft.positions.keys()]);
      return this.#merge(renamed(draft, names), [...newIds, ...names.values()]);
    }
    const theirs = { graph: newest.graph, ...placesIn(newest.scene) };
    const base = baseOf(theirs, newest.version);
    editor.saved = { ...theirs, base };
    editor.change({ graph, ...placesIn(scene), base }, { select: [] });
    const notes = [
      newIds.length > 0 && t("namesakes", { names: newIds.join(", ") }),
      clashes.length > 0 && t("clashes", { names: clashes.join(", ") }),
    ];
    await this.review(notes.filter(Boolean).join(" "));
  }

  /** @param {Finding[]} errors */
  #showErrors(errors, note = "") {
    this.#show(t("cannot_save"), [notice(note), this.#list(errors)]);
  }

  /** @param {Finding[]} findings */
  #list(findings) {
    return findingList(findings, (finding) => {
      this.#dialog.close();
      this.goTo(finding);
    });
  }

  /** @param {unknown} error */
  #fail(error) {
    if (error instanceof Refusal && error.reason === "version_conflict") this.review();
    else this.#show(t("cannot_save"), [html("p", { class: "notice bad" }, messageOf(error))]);
  }

  /** Returns the button that acts. @param {string} title @param {Child[]} body @param {() => Promise<void>} [act] */
  #show(title, body, verb = "", act = undefined) {
    const confirm = button(
      verb,
      () => {
        confirm.disabled = true;
        act?.().catch((error) => this.#fail(error));
      },
      "primary",
    );
    this.#dialog.replaceChildren(
      html("h2", { id: "saving-title" }, title),
      html(
        "div",
        { class: "body", tabindex: 0, role: "group", "aria-labelledby": "saving-title" },
        ...body,
      ),
      html(
        "div",
        { class: "buttons" },
        button(t("close"), () => this.#dialog.close()),
        act && confirm,
      ),
    );
    if (!this.#dialog.open) this.#dialog.showModal();
    focusOn(this.#dialog, act ? ".primary" : "button");
    return confirm;
  }
}

/** @param {string} text */
const notice = (text) => text && html("p", { class: "notice" }, text);

/** @param {Changes} changes */
function diffOf(changes) {
  /** @param {[string, string]} line */
  const lineOf = ([sign, text]) =>
    html(sign === "+" ? "ins" : sign === "-" ? "del" : "span", {}, `${sign} ${text}`);
  return changes.flatMap(([id, lines]) => {
    const block = html("pre", { class: "changes" });
    for (const line of lines) block.append(lineOf(line));
    return [html("h3", {}, id || t("flow")), block];
  });
}
