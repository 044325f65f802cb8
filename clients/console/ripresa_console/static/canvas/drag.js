// Follows a pointer from its press until it is let go.

// A press that moves less than this many pixels is a click.
const SLACK = 4;

/**
 * @typedef {object} Dragging
 * @property {(event: PointerEvent) => void} move
 * @property {(event: PointerEvent) => void} [drop]
 * @property {(event: PointerEvent) => void} [click] Instead of `drop`, if it never moved.
 * @property {() => void} [finish] Before either, and also if Escape or the browser breaks it off.
 */

/** @param {PointerEvent} press @param {Dragging} dragging */
export function drag(press, { move, drop, click, finish }) {
  const listening = new AbortController();
  const options = { signal: listening.signal, capture: true };
  let hasMoved = false;
  const stop = () => {
    listening.abort();
    finish?.();
  };
  /** @param {PointerEvent} event */
  const onMove = (event) => {
    if (event.pointerId !== press.pointerId) return;
    hasMoved ||= Math.hypot(event.x - press.x, event.y - press.y) > SLACK;
    if (hasMoved) move(event);
  };
  /** @param {PointerEvent} event */
  const onUp = (event) => {
    if (event.pointerId !== press.pointerId) return;
    stop();
    (hasMoved ? drop : click)?.(event);
  };
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    // No shortcut may change the flow under a gesture.
    event.stopPropagation();
    if (event.key === "Escape") stop();
  };
  addEventListener("pointermove", onMove, options);
  addEventListener("pointerup", onUp, options);
  addEventListener("pointercancel", stop, options);
  addEventListener("keydown", onKey, options);
}
