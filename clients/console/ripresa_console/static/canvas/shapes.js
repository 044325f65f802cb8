// The elements of one box, and of one wire. `picture.js` puts them in their places.

/** @import { Box } from "./types.js" */

import { svg } from "./dom.js";
import { HEADER, HEIGHT, portPoint, WIDTH } from "./geometry.js";
import { glyph } from "./icons.js";

const LEFT = -WIDTH / 2;
// As in canvas.css.
const TITLE = "600 13px system-ui, sans-serif";
const SMALL = "11px system-ui, sans-serif";
const ruler = /** @type {OffscreenCanvasRenderingContext2D} */ (
  new OffscreenCanvas(1, 1).getContext("2d")
);

/** @param {Box} box */
export function boxShape(box) {
  const hasLabel = box.title !== box.id;
  const kind = hasLabel ? `${box.kindName} · ${box.id}` : box.kindName;
  return svg(
    "g",
    { "data-id": box.id },
    svg("title", {}, [hasLabel ? `${box.title} (${box.id})` : box.id, box.summary].join("\n")),
    svg("rect", { class: "plate", x: LEFT, width: WIDTH, height: HEIGHT, rx: 10 }),
    svg("rect", { class: "head", x: LEFT + 3, y: 3, width: WIDTH - 6, height: HEADER - 3, rx: 7 }),
    svg("g", { transform: `translate(${LEFT + 13} 15.5)` }, glyph(box.kind)),
    svg("text", { class: "name", x: LEFT + 38, y: 21 }, fitted(box.title, WIDTH - 48, TITLE)),
    svg("text", { x: LEFT + 38, y: 36 }, fitted(kind, WIDTH - 48, SMALL)),
    svg(
      "text",
      { x: LEFT + 12, y: 58 },
      fitted(box.summary, WIDTH - (box.hasUndo ? 38 : 24), SMALL),
    ),
    box.hasUndo && svg("text", { class: "has-undo", x: -LEFT - 20, y: 60 }, "↶"),
    ...box.ports.map((port) => portShape(box, port)),
  );
}

/** @param {Box} box @param {string} port */
function portShape(box, port) {
  // A name stands on the outer side of its dot, where wires are least likely to run.
  const isLeft = portPoint(box, port, [0, 0], undefined)[0] < 0 && box.ports.length < 3;
  const side = isLeft ? { x: -7, "text-anchor": "end" } : { x: 7 };
  const room = Math.max(WIDTH / box.ports.length - 10, 30);
  return svg(
    "g",
    { "data-port": port },
    svg("circle", { class: "reach", r: 13 }),
    svg("circle", { class: "dot", r: 5 }),
    port !== "ok" && svg("text", { ...side, y: 16 }, fitted(port, room, SMALL)),
  );
}

/** A sign on a box's corner. @param {string} text */
export function signShape(text) {
  const transform = `translate(${-LEFT - 4} 2)`;
  return svg(
    "g",
    { class: "sign", transform },
    svg("circle", { r: 10 }),
    svg("text", { y: 4 }, text),
  );
}

/** @param {number} place Among its port's wires, from 1, or 0 if it is the only one. */
export function wireShape(place) {
  return svg(
    "g",
    {},
    svg("path", { class: "reach" }),
    svg("path", { class: "line" }),
    place > 0 &&
      svg("g", { class: "order" }, svg("circle", { r: 8 }), svg("text", { y: 3.5 }, `${place}`)),
  );
}

/** SVG cannot cut a text short by itself. @param {string} text @param {number} room @param {string} font */
function fitted(text, room, font) {
  ruler.font = font;
  let [letters, shown] = [[...text], text];
  for (let width = ruler.measureText(text).width; width > room && letters.length > 1; ) {
    letters = letters.slice(0, Math.floor(((letters.length - 1) * room) / width));
    shown = `${letters.join("").trimEnd()}…`;
    width = ruler.measureText(shown).width;
  }
  return shown;
}
