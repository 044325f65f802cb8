// Line drawings, 16 by 16. A kind of node that has none gets a plain one.

import { svg } from "./dom.js";

/** @type {Record<string, string>} */
const PATHS = {
  trigger: "M9 1.5 3 9h4.5L7 14.5 13 7H8.5z",
  set: "M5 2.5H3v11h2M11 2.5h2v11h-2M6 6.5h4M6 9.5h4",
  condition: "M8 1.5 14.5 8 8 14.5 1.5 8z",
  switch: "M8 2v12M8 6.5c-4 0-5.5 2-5.5 7.5M8 6.5c4 0 5.5 2 5.5 7.5",
  log: "M3 4h10M3 8h10M3 12h6",
  join: "M3 2c0 5 5 3 5 8v4M13 2c0 5-5 3-5 8M5.5 11.5 8 14l2.5-2.5",
  foreach: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  repeat: "M13.5 8A5.5 5.5 0 1 1 12 4.2M12.5 1.5v3.2H9.3",
  break: "M7 2.5H3v11h4M6.5 8H14M11 5l3 3-3 3",
  end: "M3.5 14.5v-12h9L10.5 6l2 3.5h-9",
  delay: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.8V8l2.2 1.5",
  approval:
    "M6 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM1.5 13.5c0-4 5-4.5 7-3M10 12l1.7 1.7L14.5 10",
  http: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM2 8h12M8 2c-3.3 3-3.3 9 0 12 3.3-3 3.3-9 0-12z",
  signal:
    "M8 7.5v1M5.3 5a4.2 4.2 0 0 0 0 6M10.7 5a4.2 4.2 0 0 1 0 6M3.2 3a7 7 0 0 0 0 10M12.8 3a7 7 0 0 1 0 10",
  notify: "M2 3.5h12v9H2zM2 4l6 5 6-5",
  subflow: "M2 2h6v4H2zM8 10h6v4H8zM5 6v6h3",
  action: "M2 3h12v10H2zM4.8 6l2 2-2 2M8.5 10.2h2.7",
  parallel: "M2 2.5h12M4.5 2.5v11M11.5 2.5v11M2.5 11.5l2 2 2-2M9.5 11.5l2 2 2-2",
  plus: "M8 3v10M3 8h10",
  remove: "M4 4l8 8M12 4l-8 8",
  up: "M8 13V3M4 7l4-4 4 4",
};

/** @param {string} name */
export function glyph(name) {
  return svg("path", { class: "glyph", d: PATHS[name] ?? "M3 3h10v10H3z" });
}

/** @param {string} name @param {string} family Gives it that family's colours. */
export function icon(name, family = "") {
  const viewBox = family ? "-5 -5 26 26" : "0 0 16 16";
  return svg("svg", { class: `icon ${family}`, viewBox, "aria-hidden": "true" }, glyph(name));
}
