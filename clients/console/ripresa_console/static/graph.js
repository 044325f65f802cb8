// Fit, zoom and pan. The graph is a box that scrolls, so touch and the arrow keys pan it as it is.

const STEP = 1.4;
const LARGEST = 2;
const SMALLEST_TO_READ = 0.7;

// Returns what to call when the run has moved.
export function steerGraph(graph) {
  const svg = graph.querySelector("svg");
  // Changes by itself when the run is moved to another version.
  const size = svg.viewBox.baseVal;
  const toFitWidth = () => Math.min(1, graph.clientWidth / size.width);
  const toFit = () =>
    Math.min(toFitWidth(), (parseFloat(getComputedStyle(graph).maxHeight) - 1) / size.height);
  let scale = 1;
  // The view follows the run until the reader has moved it.
  let isSteered = false;

  // The point at `x` and `y` on the screen stays where it is.
  function zoom(wanted, [x, y] = middleOf(graph)) {
    const before = svg.getBoundingClientRect();
    scale = Math.max(toFit(), Math.min(wanted, LARGEST));
    svg.style.width = `${size.width * scale}px`;
    svg.style.height = `${size.height * scale}px`;
    const after = svg.getBoundingClientRect();
    graph.scrollBy(
      after.left + ((x - before.left) * after.width) / before.width - x,
      after.top + ((y - before.top) * after.height) / before.height - y,
    );
  }

  function showWhereItStands() {
    if (isSteered) return;
    const node = [...svg.querySelectorAll(".here, .failed")].at(-1) ?? svg.querySelector("g");
    const [[x, y], [toX, toY]] = [middleOf(node), middleOf(graph)];
    graph.scrollBy(x - toX, y - toY);
  }

  const panel = graph.parentElement;
  for (const name of ["pointerdown", "keydown", "wheel"]) {
    panel.addEventListener(name, () => (isSteered = true), { passive: true });
  }
  for (const button of panel.querySelectorAll("[data-zoom]")) {
    button.onclick = () => zoom(scale * { in: STEP, out: 1 / STEP, fit: 0 }[button.dataset.zoom]);
  }
  graph.onwheel = (event) => {
    if (!event.ctrlKey) return; // A pinch on a touchpad comes with it too.
    event.preventDefault();
    zoom(scale * STEP ** (-event.deltaY / 100), [event.clientX, event.clientY]);
  };
  graph.onpointerdown = (event) => graph.setPointerCapture(event.pointerId);
  graph.onpointermove = (event) => {
    if (event.pointerType === "mouse" && graph.hasPointerCapture(event.pointerId)) {
      graph.scrollBy(-event.movementX, -event.movementY);
    }
  };

  zoom(toFit() >= SMALLEST_TO_READ ? 0 : Math.max(toFitWidth(), SMALLEST_TO_READ));
  showWhereItStands();
  return () => {
    zoom(scale);
    showWhereItStands();
  };
}

function middleOf(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return [left + width / 2, top + height / 2];
}
