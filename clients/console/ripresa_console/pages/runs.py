import contextlib

from aiohttp import web
from markupsafe import Markup

import ripresa
from ripresa import Run, Step
from ripresa.drawing.outline import outline
from ripresa.drawing.svg import as_svg
from ripresa.v1 import run_service_pb2 as pb
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.pages.filters import narrow

_STUCK_AFTER_SECONDS = 60


async def search(page: Page) -> web.Response:
    query = page.request.query
    request = pb.ListRunsRequest(flow=query.get("flow", "").strip())
    if label := query.get("label", "").strip():
        name, equals, value = label.partition("=")
        if not equals:
            raise Problem(400, "bad_filter")
        request.labels[name] = value
    if "stuck" in query:
        request.min_attempts, request.overdue_by.seconds = 1, _STUCK_AFTER_SECONDS
    found = await page.client.call(narrow(request, page, "states"))
    return page.render("runs", runs=list(map(Run, found.runs)), more=found.next_page_token)


async def show(page: Page) -> web.Response:
    id = page.request.match_info["id"]
    found = await page.client.call(pb.GetRunRequest(run_id=id, include_graph=True))
    log = await page.client.call(pb.ListStepsRequest(run_id=id))
    run, steps = Run(found.run), list(map(Step, log.steps))
    picture = as_svg(outline(found.graph), *_path(run, steps))
    return page.render(
        "run",
        run=run,
        steps=steps,
        has_more=bool(log.next_page_token),
        picture=Markup("".join(picture)),
    )


def _path(run: Run, steps: list[Step]) -> tuple[dict[str, str], set[tuple[str, str]]]:
    """How each visited node last fared, and the ports that were taken."""
    marks = {step.node_id: "failed" if step.reason else "done" for step in steps}
    if steps and steps[-1].elapsed is None:
        marks[steps[-1].node_id] = "here"
    if run.waiting:
        marks[run.waiting.node_id] = "here"
    return marks, {(step.node_id, port) for step in steps for port in (step.port, "body")}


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
    return redirect(f"/runs/{(await page.client.retry(page.request.match_info['id'])).id}")
