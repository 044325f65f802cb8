// On a narrow screen, keeps the navigation and the filters from hiding what the page is about.

export function fitToPhone() {
  if (!matchMedia("(max-width: 52rem)").matches) return;
  // Each navigation is one row that scrolls. Scrolling the link into view would move the Tab order.
  for (const link of document.querySelectorAll("nav [aria-current]")) {
    const row = link.parentElement;
    row.scrollLeft = link.offsetLeft - row.offsetLeft - (row.clientWidth - link.offsetWidth) / 2;
  }
  if (!location.search) document.querySelector(".filtering")?.removeAttribute("open");
}
