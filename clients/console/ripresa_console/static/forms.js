// Has the browser ask before a page is left with something typed that was not sent.

export function guardForms() {
  const typedIn = new Set(document.querySelectorAll("form[data-typed]"));
  document.addEventListener("input", ({ target }) => {
    if (target.form?.matches("main [method=post]")) typedIn.add(target.form);
  });
  document.addEventListener("submit", ({ target }) => typedIn.delete(target));
  addEventListener("beforeunload", (event) => {
    if (typedIn.size) event.preventDefault();
  });
}
