// The canvas on the page of a flow or a run, where it can only be looked at.

/** @import { Path, Scene } from "./types.js" */

import { byId, dataOf } from "./dom.js";
import { grown, rectAt } from "./geometry.js";
import { Picture } from "./picture.js";
import { Viewport } from "./viewport.js";

const TALLEST = 0.78;

const canvas = byId("graph");
const picture = new Picture(canvas);
const viewport = new Viewport(canvas, picture, false);
canvas.addEventListener("pointerdown", (press) => press.button < 2 && viewport.panWith(press));

function draw() {
  /** @type {[Scene, Path | null]} */
  const [scene, path] = [dataOf("scene"), dataOf("path")];
  const positions = new Map(Object.entries(scene.positions));
  picture.draw({ ...scene, positions, path });
  // The view follows the run until the reader has moved it.
  if (viewport.isSteered) return;
  const { top, bottom } = picture.bounds;
  canvas.style.height = `${Math.min(bottom - top + 72, innerHeight * TALLEST)}px`;
  const marks = new Map(Object.entries(path?.marks ?? {}));
  const current = scene.boxes.findLast(({ id }) => /here|failed/.test(marks.get(id) ?? ""));
  const rect = rectAt(positions.get((current ?? scene.boxes[0]).id) ?? [0, 0]);
  viewport.open(grown(rect, 0, current ? 100 : 0));
}

draw();
document.addEventListener("run-changed", draw);
