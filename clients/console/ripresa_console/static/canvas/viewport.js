// Which part of the picture is seen, and how large: pan, zoom and fit.

/** @import { Picture } from "./picture.js" */
/** @import { Point, Rect } from "./types.js" */

import { drag } from "./drag.js";

const STEP = 1.5;
const [SMALLEST, SMALLEST_TO_READ, LARGEST] = [0.2, 0.62, 2];
const MARGIN = 36;
/** @type {Record<string, Point>} */
export const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export class Viewport {
  #x = 0;
  #y = 0;
  #scale = 1;
  // Whether the reader has moved it.
  isSteered = false;

  /**
   * @param {HTMLElement} canvas The zoom buttons stand beside it.
   * @param {Picture} picture
   * @param {boolean} wheelPans Otherwise the wheel is left to scroll the page.
   */
  constructor(canvas, picture, wheelPans) {
    this.canvas = canvas;
    this.picture = picture;
    /** @type {Record<string, () => void>} */
    const zooms = {
      "+": () => this.zoom(STEP),
      "-": () => this.zoom(1 / STEP),
      0: () => this.fit(),
    };
    for (const button of canvas.parentElement?.querySelectorAll("[data-zoom]") ?? []) {
      button.addEventListener("click", zooms[button.getAttribute("data-zoom") ?? ""]);
    }
    canvas.addEventListener("keydown", (event) => {
      if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
      const [arrow, zoom] = [ARROWS[event.key], zooms[event.key.replace("=", "+")]];
      if (arrow) this.pan(-60 * arrow[0], -60 * arrow[1]);
      else if (zoom) zoom();
      else return;
      event.preventDefault();
    });
    // The middle stays the middle when the window changes its width.
    let width = canvas.clientWidth;
    new ResizeObserver(() => {
      if (!canvas.clientWidth) return;
      this.#show(this.#x + (canvas.clientWidth - width) / 2, this.#y, this.#scale);
      width = canvas.clientWidth;
    }).observe(canvas);
    canvas.addEventListener("wheel", (event) => {
      // A pinch on a touchpad comes with Ctrl too.
      const isZoom = event.ctrlKey || event.metaKey;
      if (isZoom) this.zoom(STEP ** (-event.deltaY / 100), [event.x, event.y]);
      else if (wheelPans) this.pan(-event.deltaX, -event.deltaY);
      if (isZoom || wheelPans) event.preventDefault();
    });
  }

  /** @param {{ x: number, y: number }} onScreen @returns {Point} */
  toWorld({ x, y }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [(x - left - this.#x) / this.#scale, (y - top - this.#y) / this.#scale];
  }

  /** @returns {Point} */
  get middle() {
    const { x, y, width, height } = this.canvas.getBoundingClientRect();
    return [x + width / 2, y + height / 2];
  }

  /** @param {number} dx @param {number} dy */
  pan(dx, dy) {
    this.#show(this.#x + dx, this.#y + dy, this.#scale);
    this.isSteered = true;
  }

  /** @param {PointerEvent} press @param {() => void} [click] */
  panWith(press, click) {
    let last = press;
    drag(press, {
      move: (event) => {
        this.pan(event.x - last.x, event.y - last.y);
        last = event;
      },
      click,
    });
  }

  /** The point on the screen stays where it is. @param {number} factor @param {Point} point */
  zoom(factor, [x, y] = this.middle) {
    const least = Math.min(SMALLEST, this.#scaleToFit());
    const scale = Math.max(least, Math.min(this.#scale * factor, LARGEST));
    const [worldX, worldY] = this.toWorld({ x, y });
    const change = this.#scale - scale;
    this.#show(this.#x + worldX * change, this.#y + worldY * change, scale);
    this.isSteered = true;
  }

  fit() {
    const [{ left, top, right, bottom }, scale] = [this.picture.bounds, this.#scaleToFit()];
    const x = (this.canvas.clientWidth - (left + right) * scale) / 2;
    this.#show(x, (this.canvas.clientHeight - (top + bottom) * scale) / 2, scale);
    this.isSteered = true;
  }

  /** Shows all, if it can still be read then, and otherwise this part. @param {Rect} part */
  open(part) {
    const { left, top, right } = this.picture.bounds;
    this.#scale = Math.max(this.#scaleToFit(), SMALLEST_TO_READ);
    this.#x = (this.canvas.clientWidth - (left + right) * this.#scale) / 2;
    this.#y = MARGIN - top * this.#scale;
    this.reveal(part);
  }

  /** Moves by as little as brings it into view. @param {Rect} rect */
  reveal({ left, top, right, bottom }) {
    const scale = this.#scale;
    /** @type {(at: number, start: number, end: number, room: number) => number} */
    const within = (at, start, end, room) =>
      Math.max(MARGIN - start * scale, Math.min(at, room - MARGIN - end * scale));
    const { clientWidth, clientHeight } = this.canvas;
    if (!clientWidth) return;
    const x = within(this.#x, left, right, clientWidth);
    this.#show(x, within(this.#y, top, bottom, clientHeight), scale);
  }

  #scaleToFit() {
    const { left, top, right, bottom } = this.picture.bounds;
    const across = (this.canvas.clientWidth - 2 * MARGIN) / (right - left);
    const down = (this.canvas.clientHeight - 2 * MARGIN) / (bottom - top);
    return Math.max(Math.min(1, across, down), 0.001);
  }

  /** @param {number} x @param {number} y @param {number} scale */
  #show(x, y, scale) {
    [this.#x, this.#y, this.#scale] = [x, y, scale];
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const [left, top] = [-x / scale, -y / scale];
    this.picture.cover({ left, top, right: left + width / scale, bottom: top + height / scale });
    // Text that is too small to read is slow to draw all the same.
    this.canvas.classList.toggle("far", scale < 0.3);
    this.picture.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }
}
