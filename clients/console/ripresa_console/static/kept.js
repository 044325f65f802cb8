// What the editor keeps in this browser for a member, its owner, and how signing out removes it.
//
// No page can reach another tab's `sessionStorage`, and that tab may be on another site, or closed
// and opened again. So a tab that keeps something copies the owner's stamp from `localStorage`.
// Signing out removes the stamp, and each tab empties itself once it sees that.

// A member's name may hold spaces, and a flow's may not. A draft in `localStorage` has a time too,
// since a flow may have several.
const KEY = /^(?:(?<time>[\d.]+) )?ripresa (?<what>draft|trial|stamp) (?<owner>.*) (?<flow>\S*)$/s;

/** @param {"draft" | "trial" | "stamp"} what @param {string} owner @param {string} flow Empty for a new one. */
export function keyFor(what, owner, flow = "") {
  return `ripresa ${what} ${owner} ${flow}`;
}

/** The drafts of one flow that outlive their tabs, the newest first. @param {string} key */
export function sharedDrafts(key) {
  return everything()
    .filter((each) => each.time && each.key === `${each.time} ${key}`)
    .sort((a, b) => Number(b.time) - Number(a.time))
    .map((each) => ({ key: each.key, text: localStorage.getItem(each.key) }));
}

/** Under a key of its own, so it takes no other's place. @param {string} key @param {string} text */
export function shareDraft(key, text) {
  localStorage.setItem(`${Date.now() + Math.random()} ${key}`, text);
}

/** To be called before this tab keeps anything. Throws if it cannot. @param {string} owner */
export function stampTab(owner) {
  const key = keyFor("stamp", owner);
  const stamp = localStorage.getItem(key) ?? `${Math.random()}`;
  for (const storage of [localStorage, sessionStorage]) storage.setItem(key, stamp);
}

/** Their names, and an empty one for a new flow. @param {string} owner */
export function flowsWithDrafts(owner) {
  const drafts = everything().filter((each) => each.what === "draft" && each.owner === owner);
  return [...new Set(drafts.map(({ flow }) => flow))].sort();
}

/** @param {string} owner */
export function forget(owner) {
  // The stamp goes first, so that other tabs know why their drafts go.
  const own = everything().filter((each) => each.owner === owner);
  own.sort((a, b) => Number(b.what === "stamp") - Number(a.what === "stamp"));
  for (const { storage, key } of own) storage.removeItem(key);
}

/** Empties this tab of what was kept for anyone who has signed out since. */
export function forgetSignedOut() {
  const own = everything().filter(({ storage }) => storage === sessionStorage);
  for (const { key, owner } of own) {
    const stamp = keyFor("stamp", owner);
    if (key !== stamp || sessionStorage.getItem(stamp) === localStorage.getItem(stamp)) continue;
    for (const each of own) if (each.owner === owner) sessionStorage.removeItem(each.key);
  }
}

/** @param {string} owner @param {() => void} listener */
export function onSignOutElsewhere(owner, listener) {
  addEventListener("storage", ({ key, newValue }) => {
    if (key === keyFor("stamp", owner) && newValue === null) listener();
  });
}

function everything() {
  try {
    return [localStorage, sessionStorage].flatMap((storage) =>
      Object.keys(storage).flatMap((key) => {
        const { time, what, owner, flow } = KEY.exec(key)?.groups ?? {};
        return what ? [{ storage, key, time, what, owner, flow }] : [];
      }),
    );
  } catch {
    return []; // The browser keeps nothing for this site.
  }
}
