// A browser drops a click if its button is drawn anew between the press and the release. That
// happens when the press leaves a field that then hands over its value, or when the server answers.

/** Has the button that took the pressed one's place take its click. @param {HTMLElement} view */
export function keepClicks(view) {
  const buttons = () => [...view.querySelectorAll("button")];
  /** @param {MouseEvent} press */
  const follow = (press) => {
    const pressed = /** @type {Element} */ (press.target).closest("button");
    if (!pressed || press.button) return;
    const { left, top, right, bottom } = pressed.getBoundingClientRect();
    const before = buttons();
    /** @param {MouseEvent} release */
    const finish = ({ x, y }) => {
      if (pressed.isConnected || x < left || x > right || y < top || y > bottom) return;
      const now = buttons();
      const namesakes = now.filter((each) => each.dataset.key === pressed.dataset.key);
      // Its key may have named an id or a port that has just been changed.
      const inItsPlace = now.length === before.length ? now[before.indexOf(pressed)] : undefined;
      const successor = namesakes.length === 1 ? namesakes[0] : inItsPlace;
      successor?.focus();
      successor?.click();
    };
    addEventListener("mouseup", finish, { once: true });
  };
  view.addEventListener("mousedown", follow);
}
