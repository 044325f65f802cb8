// Saves the draft, after showing how it differs. A version that came in between is merged first.

/** @import { Editor } from "./editor.js" */
/** @import { Finding } from "./types.js" */

import { byId, focusOn, html } from "../canvas/dom.js";
import { ownPositions, placesIn } from "./editor.js";
import { findingList } from "./findings.js";
import { t } from "./opening.js";
import { ask, messageOf, Refusal } from "./server.js";
import { button, toast } from "./widgets.js";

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
    const { graph, baseVersion: version } = this.editor;
    const name = graph.name ?? "";
    if (!name)
      return this.#showErrors([
        { node: "", field: "name", message: t("needs_name"), severity: "error" },
      ]);
    try {
      /** @type {Finding[]} */
      const findings = (await ask("check", { graph })).findings;
      const errors = findings.filter((each) => each.severity === "error");
      if (errors.length) return this.#showErrors(errors, note);
      /** @type {{ newest: number, savedBy: string, changes: Changes }} */
      const { newest, savedBy, changes } = await ask("review", { graph, version });
      if (newest && !version) {
        this.#showErrors([
          { node: "", field: "name", message: t("name_taken", { name }), severity: "error" },
        ]);
      } else if (newest && newest !== version) {
        const news = html(
          "p",
          { class: "notice" },
          t("overtaken", { name: savedBy, version: newest }),
        );
        this.#show(t("save_title", { name }), [news, ...diffOf(changes)], t("merge"), () =>
          this.#merge(),
        );
      } else {
        const what = html("p", {}, changes.length ? t("will_be") : t("only_layout"));
        const warnings = findings.length > 0 && this.#list(findings);
        const body = [
          note && html("p", { class: "notice" }, note),
          what,
          warnings,
          ...diffOf(changes),
        ];
        this.#show(t("save_title", { name }), body, t("save"), () => this.#save(newest));
      }
    } catch (error) {
      this.#fail(error);
    }
  }

  /** @param {number} expected */
  async #save(expected) {
    const { draft, saved } = this.editor;
    // A colleague may have moved boxes, which makes no version. That stands if we have moved none.
    const isAsSaved = draft.isTidy ? saved.isTidy : draft.positions === saved.positions;
    const positions = isAsSaved && expected ? null : ownPositions(draft);
    const version = await ask("save", { graph: draft.graph, version: expected, positions });
    this.#dialog.close();
    this.editor.markSaved(draft, version);
    toast(t("saved", { version }));
  }

  async #merge() {
    const { draft, baseVersion } = this.editor;
    const positions = ownPositions(draft);
    const { graph, scene, version, clashes } = await ask("merge", {
      graph: draft.graph,
      version: baseVersion,
      positions,
    });
    this.editor.change({ graph, ...placesIn(scene), base: { ...draft.base, version } });
    await this.review(clashes.length ? t("clashes", { names: clashes.join(", ") }) : "");
  }

  /** @param {Finding[]} errors */
  #showErrors(errors, note = "") {
    this.#show(t("cannot_save"), [
      note && html("p", { class: "notice" }, note),
      this.#list(errors),
    ]);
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

  /** @param {string} title @param {import("../canvas/dom.js").Child[]} body @param {() => Promise<void>} [act] */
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
  }
}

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
