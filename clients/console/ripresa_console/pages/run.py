"""One run's page, and what an operator can do on it."""

from aiohttp import web
from markupsafe import Markup

import ripresa
from ripresa.v1.run_service_pb2 import UndoRunRequest
from ripresa_console.page import Page, redirect
from ripresa_console.story.standing import retry_mark
from ripresa_console.story.telling import glance_at, read_run, tell


async def show(page: Page, error: str = "") -> web.Response:
    run, drawing = await read_run(page)
    live = await tell(page, drawing, await glance_at(page, run))
    return page.render("run", 409 if error else 200, run=run, live=Markup(live), error=error)


async def cancel(page: Page) -> web.Response:
    run = await page.client.get_run(page.request.match_info["id"])
    if run.end_time:
        return page.go_to(f"/runs/{run.id}", "had_ended")
    try:
        await page.client.cancel(run.id)
    except ripresa.Conflict as error:
        return await show(page, error.message)
    return redirect(f"/runs/{run.id}")


async def retry(page: Page) -> web.Response:
    run = await page.client.get_run(page.request.match_info["id"])
    # The second click of two, or one on a stale page, must not repeat an effect.
    if page.form.get("standing") != retry_mark(run):
        return page.go_to(f"/runs/{run.id}", "not_retried")
    try:
        await page.client.retry(run.id)
    except (ripresa.Conflict, ripresa.AlreadyExists) as error:
        return await show(page, error.message)
    return page.go_to(f"/runs/{run.id}", "retried")


async def undo(page: Page) -> web.Response:
    try:
        found = await page.client.call(UndoRunRequest(run_id=page.request.match_info["id"]))
    except (ripresa.Conflict, ripresa.AlreadyExists) as error:
        return await show(page, error.message)
    return redirect(f"/runs/{found.run.id}")
