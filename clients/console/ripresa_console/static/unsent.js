// Keeps a form that could not be sent while this tab is away at the provider, and then brings it
// back to its own page. Posting it there only fills it in.

const KEY = "ripresa unsent ";

export function carryUnsentForm() {
  const unsent = document.getElementById("unsent");
  if (unsent) keepWhenLeaving(unsent, document.getElementById("to-provider"));
  const resume = document.getElementById("resume");
  if (resume) bringBack(resume);
}

function keepWhenLeaving(unsent, toProvider) {
  unsent.hidden = true;
  toProvider.addEventListener("submit", () => {
    try {
      const fields = JSON.stringify([...new FormData(unsent)]);
      sessionStorage.setItem(KEY + unsent.getAttribute("action"), fields);
      toProvider.removeAttribute("target");
      toProvider.dataset.keepsTyped = "";
    } catch {
      // The storage is full or forbidden. The form stays here, and another tab signs in.
      unsent.hidden = false;
    }
  });
}

function bringBack(form) {
  const key = KEY + form.getAttribute("action");
  const kept = sessionStorage.getItem(key);
  if (!kept) return;
  sessionStorage.removeItem(key);
  form.hidden = true;
  for (const [name, value] of JSON.parse(kept)) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  form.submit();
}
