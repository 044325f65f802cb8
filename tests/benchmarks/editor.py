"""The editor with 500 nodes: `python -m tests.benchmarks.editor`, after `make interop`."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from ripresa_cli.local.postgres import private_postgres
from tests.support.editor import Editor
from tests.support.flows import ask, assign, graph, log, parallel, post
from tests.support.rig import Rig

# Notes when the frame after the one that first held the boxes began, so that one has been painted.
NOTE_THE_OPENING = """
window.opened = (async () => {
  while (!document.querySelector(".box")) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now();
})();
"""
UNTIL_SHOWN = """async (text) => {
  const panel = document.getElementById("side");
  while (!panel.textContent.includes(text)) await new Promise(requestAnimationFrame);
}"""
# Moves the pressed pointer once in each frame, as a mouse does, and gives the times between frames.
DRAG = """async ([x, y, frames]) => {
  const times = [];
  for (let n = 0; n <= frames; n++) {
    times.push(await new Promise(requestAnimationFrame));
    const to = { clientX: x + 150 * Math.sin(n / 12) + 10, clientY: y + 60 - 50 * Math.cos(n / 9) };
    dispatchEvent(new PointerEvent("pointermove", { pointerId: 1, buttons: 1, ...to }));
  }
  return times.slice(1).map((time, n) => time - times[n]);
}"""


def flow_of(count):
    """Blocks of ten, each with a loop, a race and a choice."""
    wires, nodes, last = [], {}, "start"
    for n in range(count // 10):
        block = {
            "each": {"foreach": {"items": "input.items"}},
            "race": parallel(need=1),
            "get": post("https://example.com/{{ item }}") | {"label": f"Ask supplier {n}"},
            "ask": ask("Skip {{ item }}?"),
            "seen": log("Answered"),
            "test": {"condition": {"when": "input.total > 100"}},
            "high": assign(level="high"),
            "low": assign(level="low"),
            "note": log("{{ vars.level }}"),
            "next": log(),
        }
        joined = "each.body>race race.branch>get race.branch>ask get>seen each.done>test"
        joined += " test.then>high test.else>low high>note low>note note>next"
        wires.append(f"{last}>each{n}")
        for wire in joined.split():
            source, dot, port = wire.partition(">")[0].partition(".")
            wires.append(f"{source}{n}{dot}{port}>{wire.partition('>')[2]}{n}")
        nodes |= {f"{id}{n}": node for id, node in block.items()}
        last = f"next{n}"
    return graph(" ".join(wires), "large", **nodes)


def measure(page, client, count=500, times=5, frames=120):
    client.save(flow_of(count))
    page.add_init_script(NOTE_THE_OPENING)
    editor, openings = Editor(page, client.token, "/flows/large/edit"), []
    for _ in range(times):
        editor.open("/flows/large/edit")
        openings.append(page.evaluate("window.opened"))
    yield (
        f"{count} nodes, from asking for the page until it is painted, ms",
        statistics.median(openings),
    )

    # Unlike the time between frames, this says little of what else the machine is doing.
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def processor_time():
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return 1e3 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    def drag(what, start, moved):
        before = moved.get_attribute("transform")
        page.mouse.move(*start)
        page.mouse.down()
        busy = processor_time()
        gaps = sorted(page.evaluate(DRAG, [*start, frames]))
        busy = processor_time() - busy
        assert moved.get_attribute("transform") != before
        page.keyboard.press("Escape")
        page.mouse.up()
        yield f"{what}: the page's processor time for a frame, ms", busy / frames
        yield f"{what}: median frame, ms", statistics.median(gaps)
        yield f"{what}: 95th percentile, ms", gaps[len(gaps) * 95 // 100]

    yield from drag("dragging a box", editor.head("get0"), editor.box("get0"))
    x, y = editor.head("start")
    yield from drag("panning", (x - 250, y), page.locator(".world"))
    editor.open("/flows/large/edit")
    page.locator("#canvas").press("Control+a")
    yield from drag("dragging all boxes", editor.head("get0"), editor.box("start"))
    editor.button("Fit").click()
    assert page.locator(".box").count() == count + 1
    yield from drag("panning with all in view", (x - 250, y), page.locator(".world"))
    editor.open("/flows/large/edit")
    editor.select("get0")
    waits = []
    for n in range(times):
        began = time.perf_counter()
        editor.field("http.url").fill(f"{{{{ wrong{n} }}}}")
        page.evaluate(UNTIL_SHOWN, f"name wrong{n}")
        waits.append(time.perf_counter() - began)
    yield (
        "from a keystroke to its finding, with the pause of 200 ms, ms",
        1e3 * statistics.median(waits),
    )


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        private_postgres(Path(folder)) as postgres,
        Rig(postgres.url, Path(folder)) as rig,
        sync_playwright() as playwright,
    ):
        client = rig.client(rig.engine())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=rig.console(), viewport={"width": 1440, "height": 900})
        for name, figure in measure(page, client):
            print(f"{name:72}{figure:12,.1f}", flush=True)


if __name__ == "__main__":
    main()
