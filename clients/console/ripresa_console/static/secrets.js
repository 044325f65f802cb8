// Buttons that copy, and a secret that is shown once.

export function offerCopying() {
  for (const button of document.querySelectorAll(".copyable button")) {
    const code = button.previousElementSibling;
    // A webhook's URL is only a path if the engine has not been told where webhooks are served.
    if (code.textContent.startsWith("/")) code.prepend(location.origin);
    // Only a page that came over HTTPS or loopback has a clipboard. A click selects the text too.
    button.hidden = !navigator.clipboard;
    button.onclick = async () => {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = button.dataset.copied;
    };
  }
}

// Neither a reload nor the Back button may show the secret again, or make a second one.
export function showOnce(secret) {
  history.replaceState(null, "", secret.dataset.afterwards);
  addEventListener("pagehide", () => secret.remove());
}
