// Keeps a run's page up to date, and says so when it cannot. `pages/live.py` is the other end.

import { mergeChildren } from "./merge.js";
import { localiseTimes } from "./times.js";

// The server sends a sign of life every two seconds.
const LONGEST_SILENCE = 8000;
const PAUSE = 2000;
// By status. A redirect, which is to the sign-in page, reads as 0.
const CAUSES = { 0: "signed_out", 404: "deleted", 503: "down" };

export async function followRun(live) {
  let heardAt = new Date();
  let connection;
  // Only while the page is in view: a browser allows few connections to one server.
  document.addEventListener("visibilitychange", () => document.hidden && connection?.abort("hidden"));
  for (;;) {
    if (document.hidden) await event(document, "visibilitychange");
    connection = new AbortController();
    let lines = [];
    const status = await listen(live.dataset.changes, connection, (patch) => {
      heardAt = new Date();
      sayStale(null);
      if (!patch) return;
      lines = patch.flatMap((piece) => (Array.isArray(piece) ? lines.slice(...piece) : piece));
      update(live, lines.join("\n"));
      document.dispatchEvent(new Event("run-changed"));
    });
    if (connection.signal.reason === "hidden") continue;
    sayStale(CAUSES[status] ?? "away", heardAt);
    // After a stream that broke off, the next attempt tells why.
    await new Promise((resolve) => setTimeout(resolve, status === 200 ? PAUSE / 10 : PAUSE));
  }
}

function event(target, name) {
  return new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));
}

// Returns the status, if one came. An `EventSource` would tell neither that nor a silence.
async function listen(path, connection, onEvent) {
  let status, timer;
  const expectMore = () => {
    clearTimeout(timer);
    timer = setTimeout(() => connection.abort(), LONGEST_SILENCE);
  };
  try {
    expectMore();
    const response = await fetch(path, { redirect: "manual", signal: connection.signal });
    status = response.status;
    if (!response.ok) return status;
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", read; !(read = await reader.read()).done; ) {
      expectMore();
      const events = (rest + read.value).split("\n\n");
      rest = events.pop();
      for (const each of events) onEvent(JSON.parse(each.slice("data:".length)));
    }
  } catch {
    connection.abort(); // The caller says that the page is out of date.
  }
  return status;
}

function sayStale(cause, since) {
  const notice = document.getElementById("stale");
  // Saying it again would have a screen reader read it again.
  if ((notice.hidden ? null : notice.dataset.cause) === cause) return;
  notice.hidden = !cause;
  if (!cause) return;
  notice.dataset.cause = cause;
  for (const each of notice.querySelectorAll("[data-why]")) each.hidden = each.dataset.why !== cause;
  notice.querySelector("time").dateTime = since.toISOString();
  localiseTimes(notice);
}

function update(live, html) {
  const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content;
  localiseTimes(fresh);
  mergeChildren(live, fresh);
  document.title = document.getElementById("heading").dataset.title;
}
