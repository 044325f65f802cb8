import contextlib

from aiohttp import web
from markupsafe import Markup

import ripresa
from ripresa import Run, Step
from ripresa.drawing.outline import outline
from ripresa.drawing.svg import as_svg
from ripresa.operations import only_stuck
from ripresa.v1 import run_service_pb2 as pb
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.pages.filters import narrow

_MOST_STEPS = 1_000
_MOST_PAGES = 8


async def search(page: Page) -> web.Response:
    query = page.request.query
    request = pb.ListRunsRequest(flow=query.get("flow", "").strip())
    if label := query.get("label", "").strip():
        name, equals, value = label.partition("=")
        if not equals:
            raise Problem(400, "bad_filter")
        request.labels[name] = value
    if "stuck" in query:
        only_stuck(request)
    found = await page.client.call(narrow(request, page, "states"))
    return page.render("runs", runs=list(map(Run, found.runs)), more=found.next_page_token)


async def show(page: Page) -> web.Response:
    id = page.request.match_info["id"]
    found = await page.client.call(pb.GetRunRequest(run_id=id, include_graph=True))
    run, boxes = Run(found.run), outline(found.graph)
    steps, has_more = await _first_steps(page, id)
    # Of a node that is not among them, nothing is known while there are more.
    marks = {box.id: "" for box in boxes if has_more} | _marks(run, steps)
    ports = {(step.node_id, port) for step in steps for port in (step.port, "body")}
    return page.render(
        "run",
        run=run,
        standing=_standing(run),
        steps=steps,
        has_more=has_more,
        picture=Markup("".join(as_svg(boxes, marks, ports))),
    )


async def _first_steps(page: Page, run_id: str) -> tuple[list[Step], bool]:
    request = pb.ListStepsRequest(run_id=run_id)
    steps: list[Step] = []
    # A page of large steps holds few.
    for _ in range(_MOST_PAGES):
        log = await page.client.call(request)
        steps += map(Step, log.steps)
        request.page_token = log.next_page_token
        if not request.page_token or len(steps) >= _MOST_STEPS:
            break
    return steps, bool(request.page_token)


def _marks(run: Run, steps: list[Step]) -> dict[str, str]:
    """How each visited node last fared."""
    marks = {step.node_id: "failed" if step.reason else "done" for step in steps}
    if steps and steps[-1].elapsed is None:
        marks[steps[-1].node_id] = "here"
    if run.waiting:
        marks[run.waiting.node_id] = "here"
    if run.failure:
        marks[run.failure.node_id] = "failed"
    return marks


def _standing(run: Run) -> str:
    """Differs once the run has been retried."""
    return str(run.end_time or (run.waiting and run.waiting.wake_time))


async def changes(page: Page) -> web.StreamResponse:
    """An event for each change to the run, upon which the page's script fetches the page again."""
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(page.request)
    # If the stream breaks off, the browser opens it again by itself.
    with contextlib.suppress(ripresa.Error, ConnectionError):
        async for _ in page.client.watch(page.request.match_info["id"]):
            await response.write(b"data:\n\n")
    return response


async def cancel(page: Page) -> web.Response:
    return redirect(f"/runs/{(await page.client.cancel(page.request.match_info['id'])).id}")


async def retry(page: Page) -> web.Response:
    run = await page.client.get_run(page.request.match_info["id"])
    # The second click of two, or one on a stale page, must not repeat an effect.
    if page.form.get("standing") == _standing(run):
        await page.client.retry(run.id)
    return redirect(f"/runs/{run.id}")
