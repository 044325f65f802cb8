// Every page works without this. It adds local times, and keeps a run's page up to date.

function polish() {
  const format = new Intl.DateTimeFormat(document.documentElement.lang, {
    dateStyle: "medium",
    timeStyle: "short",
  });
  for (const time of document.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
  // A large graph opens where the run stands.
  const graph = document.getElementById("graph");
  const node = graph?.querySelector(".here, .failed") ?? graph?.querySelector("g");
  if (node) {
    const [outer, inner] = [graph.getBoundingClientRect(), node.getBoundingClientRect()];
    graph.scrollBy(
      inner.left - outer.left - (outer.width - inner.width) / 2,
      inner.top - outer.top - (outer.height - inner.height) / 2,
    );
  }
}

async function refresh() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const live = fresh.getElementById("live");
  if (!live) return;
  // What the reader has opened, and where the keyboard is, stay as they were.
  for (const details of document.querySelectorAll("details")) {
    fresh.getElementById(details.id)?.toggleAttribute("open", details.open);
  }
  const { id, href } = document.activeElement;
  document.getElementById("live").replaceWith(live);
  const focused = document.getElementById(id) ?? [...document.links].find((a) => a.href === href);
  focused?.focus({ preventScroll: true });
  document.title = fresh.title;
  polish();
}

let stream;

// Only while the page is in view: a browser allows few connections to one server.
function follow() {
  const path = document.getElementById("live")?.dataset.changes;
  if (!path || document.hidden) return;
  stream?.close();
  const changes = (stream = new EventSource(path));
  document.addEventListener("visibilitychange", () => changes.close(), { once: true });
  // A browser tries again by itself after a broken stream, but not after an error page.
  changes.onerror = () => {
    if (changes.readyState === EventSource.CLOSED) setTimeout(follow, 2000);
  };
  let isBusy = false;
  let isStale = false;
  changes.onmessage = async () => {
    isStale = true;
    while (isStale && !isBusy) {
      [isStale, isBusy] = [false, true];
      await refresh().catch(() => {});
      if (!document.getElementById("live").dataset.changes) changes.close();
      await new Promise((resolve) => setTimeout(resolve, 200));
      isBusy = false;
    }
  };
}

polish();
follow();
document.addEventListener("visibilitychange", follow);
