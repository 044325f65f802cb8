// Has the browser ask before a page is left with something typed that was not sent.
// A form marked `data-once` takes a double click for one.

const DOUBLE_CLICK_MS = 1500;

export function guardForms() {
  const typedIn = new Set(document.querySelectorAll("form[data-typed]"));
  document.addEventListener("input", ({ target }) => {
    if (target.form?.matches("main [method=post]")) typedIn.add(target.form);
  });
  let lastSent = -Infinity;
  document.addEventListener("submit", (event) => {
    typedIn.delete(event.target);
    if (event.target.matches("[data-keeps-typed]")) typedIn.clear();
    if (!event.target.matches("[data-once]")) return;
    if (event.timeStamp - lastSent < DOUBLE_CLICK_MS) event.preventDefault();
    else lastSent = event.timeStamp;
  });
  addEventListener("beforeunload", (event) => {
    if (typedIn.size) event.preventDefault();
  });
}
