"""One run's page, and what an operator can do on it."""

from typing import Any

from aiohttp import web
from markupsafe import Markup

import ripresa
from ripresa import Run, Step
from ripresa.drawing.outline import Box, outline
from ripresa.drawing.svg import as_svg
from ripresa.v1 import run_service_pb2 as pb
from ripresa_console.page import Page, redirect
from ripresa_console.standing import late_by, retry_mark, why_no_retry

_MOST_STEPS = 1_000
_MOST_PAGES = 8
_NOTICE_COOKIE = "ripresa_notice"


async def show(page: Page, error: str = "") -> web.Response:
    run, boxes = await read_with_graph(page)
    live = write_live(page, boxes, await look_at(page, run))
    notice = page.words["notice"].get(page.request.cookies.get(_NOTICE_COOKIE, ""), "")
    status = 409 if error else 200
    response = page.render("run", status, run=run, live=Markup(live), error=error, notice=notice)
    if notice:
        page.sessions.remember(response, _NOTICE_COOKIE, "", 0, f"/runs/{run.id}")
    return response


def go_to(page: Page, run_id: str, notice: str) -> web.Response:
    """Has the run's page say a sentence of the catalogue's `notice` table, once.

    In the address, it would be said again to whoever was sent the link.
    """
    path = f"/runs/{run_id}"
    page.sessions.remember(response := redirect(path), _NOTICE_COOKIE, notice, 60, path)
    return response


async def read_with_graph(page: Page) -> tuple[Run, list[Box]]:
    request = pb.GetRunRequest(run_id=page.request.match_info["id"], include_graph=True)
    found = await page.client.call(request)
    return Run(found.run), outline(found.graph)


async def look_at(page: Page, run: Run) -> dict[str, Any]:
    """All that the page shows and that can change."""
    steps, has_more = await _first_steps(page, run.id)
    return {
        "run": run,
        "late_by": late_by(run),
        "retry_mark": retry_mark(run),
        "why_no_retry": why_no_retry(await _root_cause(page, run, steps)),
        "steps": steps,
        "has_more": has_more,
    }


def write_live(page: Page, boxes: list[Box], seen: dict[str, Any]) -> str:
    run, steps = seen["run"], seen["steps"]
    # Of a node that is not among them, nothing is known while there are more.
    marks = {box.id: "" for box in boxes if seen["has_more"]} | _marks(run, steps)
    ports = {(step.node_id, port) for step in steps for port in (step.port, "body")}
    picture = Markup("\n".join(as_svg(boxes, marks, ports)))
    labels = {box.id: box.label for box in boxes}
    return page.write("run_live", picture=picture, labels=labels, **seen)


async def _root_cause(page: Page, run: Run, steps: list[Step]) -> str:
    """The reason of its failure or, since a retry goes down to a failed child, of that one's."""
    if run.failure is None:
        return ""
    failed = [step for step in steps if step.node_id == run.failure.node_id]
    if run.failure.reason == "subflow_failed" and failed and failed[-1].child_run_id:
        try:
            child = await page.client.get_run(failed[-1].child_run_id)
            return await _root_cause(page, child, (await _first_steps(page, child.id))[0])
        except ripresa.NotFound:
            pass
    return run.failure.reason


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


async def cancel(page: Page) -> web.Response:
    run = await page.client.get_run(page.request.match_info["id"])
    if run.end_time:
        return go_to(page, run.id, "had_ended")
    try:
        await page.client.cancel(run.id)
    except ripresa.Conflict as error:
        return await show(page, error.message)
    return redirect(f"/runs/{run.id}")


async def retry(page: Page) -> web.Response:
    run = await page.client.get_run(page.request.match_info["id"])
    # The second click of two, or one on a stale page, must not repeat an effect.
    if page.form.get("standing") != retry_mark(run):
        return go_to(page, run.id, "not_retried")
    try:
        await page.client.retry(run.id)
    except (ripresa.Conflict, ripresa.AlreadyExists) as error:
        return await show(page, error.message)
    return go_to(page, run.id, "retried")
