// Asks the console. `editor/calls.py` is the other end.

import { byId } from "../canvas/dom.js";
import { toJson } from "./json.js";
import { t } from "./opening.js";

/** The server has read the question, and says why it cannot be done. */
export class Refusal extends Error {
  reason = "";
}

/**
 * Throws a `Refusal`, or another error if no answer came. The page then says why by itself.
 * @param {string} call
 * @param {object} question
 * @returns {Promise<any>}
 */
export async function ask(call, question) {
  const body = new FormData();
  body.set("form_key", byId("editor").dataset.formKey ?? "");
  body.set("json", toJson(question));
  const response = await fetch(`/editor/${call}`, { method: "POST", body }).catch(() => null);
  if (response?.status === 413) throw new Refusal(t("too_large"));
  const isAnswer = response?.headers.get("content-type") === "application/json";
  const isSignedOut = response?.status === 403;
  byId("signed-out").hidden = !isSignedOut;
  byId("away").hidden = isAnswer || isSignedOut;
  if (!(response && isAnswer)) throw new Error(t(isSignedOut ? "signed_out" : "away"));
  const answer = await response.json();
  if (response.ok) return answer;
  throw Object.assign(new Refusal(answer.error), { reason: answer.reason });
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** A file's bytes, as a question carries them. @param {Blob} file @returns {Promise<string>} */
export function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split("base64,")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}
