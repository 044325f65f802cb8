// Signing out removes the member's drafts from this browser, so it first asks if there are any.

import { flowsWithDrafts, forget } from "./kept.js";

export function guardSignOut(form) {
  const { owner } = form.dataset;
  form.addEventListener("submit", (event) => {
    // An open editor keeps its last changes now, so that they are asked about too.
    dispatchEvent(new Event("signing-out"));
    const flows = flowsWithDrafts(owner);
    if (flows.length && !event.submitter?.matches("#discard-drafts")) {
      event.preventDefault();
      askAbout(flows);
    } else {
      forget(owner);
      dispatchEvent(new Event("signed-out"));
    }
  });
}

function askAbout(flows) {
  const dialog = document.getElementById("about-drafts").content.firstElementChild.cloneNode(true);
  const list = dialog.querySelector("ul");
  for (const flow of flows) {
    const link = document.createElement("a");
    link.href = flow ? `/flows/${encodeURIComponent(flow)}/edit` : "/new-flow";
    link.textContent = flow || list.dataset.new;
    list.appendChild(document.createElement("li")).append(link);
  }
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
