"""The routes, and the server."""

import asyncio
from pathlib import Path

from aiohttp import web

import ripresa
from ripresa_console import webhooks
from ripresa_console.door import Door, Handler
from ripresa_console.editor import calls
from ripresa_console.page import Page, Problem
from ripresa_console.pages import (
    approvals,
    bulk,
    editor,
    flows,
    handovers,
    history,
    live,
    provider,
    run,
    runs,
    schedule,
    sign_in,
)
from ripresa_console.pages.admin import editing, logs
from ripresa_console.sessions import Sessions
from ripresa_console.settings import Settings

_FOR_ANYONE: dict[str, Handler] = {
    "GET /sign-in": sign_in.show,
    "POST /sign-in": sign_in.submit,
    "POST /sign-in/provider": provider.begin,
    "GET /sign-in/return": provider.come_back,
    "GET /sign-in/finish/{state}": provider.finish,
    "POST /sign-in/organisation": provider.choose,
    "GET /sign-in/resume": provider.resume,
    # Where the browser stands after a refusal.
    "GET /sign-in/{step:provider|organisation}": sign_in.show,
    # Needs no form key, so that it works in a tab from an earlier session too.
    "POST /sign-out": sign_in.sign_out,
    "POST /language": sign_in.change_language,
    # The link in a mail is its own proof.
    "GET /decide/{id}/{secret}": approvals.show,
    "POST /decide/{id}/{secret}": approvals.decide,
}
_FOR_MEMBERS: dict[str, Handler] = {
    "GET /": approvals.inbox,
    "GET /history": history.search,
    "GET /history.csv": history.export,
    "GET /approvals/{id}": approvals.show,
    "POST /approvals/{id}": approvals.decide,
    "GET /approvals/{id}/reassign": handovers.show_reassignment,
    "POST /approvals/{id}/reassign": handovers.reassign,
    "GET /stand-in": handovers.show_stand_ins,
    "POST /stand-in": handovers.change_stand_in,
    "GET /runs": runs.search,
    "GET /runs/all/{action:retry|cancel|move}": bulk.preview,
    "POST /runs/all/{action:retry|cancel|move}": bulk.carry_out,
    "GET /runs/{id}": run.show,
    "GET /runs/{id}/changes": live.changes,
    # Where the browser stands after a refusal.
    "GET /runs/{id}/{action:cancel|retry|undo}": run.show,
    "POST /runs/{id}/cancel": run.cancel,
    "POST /runs/{id}/retry": run.retry,
    "POST /runs/{id}/undo": run.undo,
    "GET /flows": flows.search,
    "GET /flows/{name}": flows.show,
    "GET /flows/{name}/source": flows.source,
    "POST /flows/{name}": flows.start,
    "GET /new-flow": editor.new,
    "GET /flows/{name}/edit": editor.edit,
    "POST /editor/{call}": calls.answer,
    "GET /flows/{name}/schedule": schedule.show,
    "POST /flows/{name}/schedule": schedule.backfill,
    "GET /flows/{name}/{action:pause|unpause}": schedule.back,
    "POST /flows/{name}/{action:pause|unpause}": schedule.pause,
    "GET /admin": editing.first,
    f"GET {editing.ROUTE}": editing.search,
    f"GET {editing.ROUTE}/{{form:new|edit}}": editing.show_form,
    f"POST {editing.ROUTE}/{{form:new|edit}}": editing.save,
    f"GET {editing.ROUTE}/remove": editing.ask_before_removing,
    f"POST {editing.ROUTE}/remove": editing.remove,
    "GET /admin/deliveries": logs.deliveries,
    "GET /admin/audit": logs.audit,
    "GET /admin/audit.csv": logs.export_audit,
}
# The page that each form stands on.
_FORM_PAGES: dict[Handler, Handler] = {
    approvals.decide: approvals.show,
    handovers.reassign: handovers.show_reassignment,
    handovers.change_stand_in: handovers.show_stand_ins,
    run.cancel: run.show,
    run.retry: run.show,
    run.undo: run.show,
    bulk.carry_out: bulk.preview,
    flows.start: flows.show,
    schedule.pause: schedule.back,
    schedule.backfill: schedule.show,
    editing.save: editing.show_form,
    editing.remove: editing.ask_before_removing,
}
_STREAMS = (live.changes, history.export, logs.export_audit)
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    # A mail's link has a secret in its path, and proxies log the referrer of every request.
    "referrer-policy": "strict-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


async def serve(settings: Settings, engine: ripresa.AsyncClient, stop: asyncio.Event) -> None:
    app = web.Application(client_max_size=4 << 20)
    app.on_response_prepare.append(_add_headers)
    app.router.add_post(webhooks.ROUTE, webhooks.Webhooks(engine).receive)
    if not settings.webhooks_only:
        _add_pages(app, settings, engine)
    # No access log: a mail's link has a secret in its path. No decompressing: a webhook's
    # signature covers the bytes as they came.
    runner = web.AppRunner(
        app, auto_decompress=False, access_log=None, handler_cancellation=True, shutdown_timeout=1
    )
    async with engine:
        await runner.setup()
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
            await stop.wait()
        finally:
            await runner.cleanup()


def _add_pages(app: web.Application, settings: Settings, engine: ripresa.AsyncClient) -> None:
    sessions = Sessions(settings.key, is_https=settings.is_https)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    for route, handler in {**_FOR_ANYONE, **_FOR_MEMBERS, "* /{anything:.*}": _nowhere}.items():
        method, path = route.split()
        door = Door(
            engine,
            sessions,
            handler,
            route in _FOR_MEMBERS,
            _FORM_PAGES.get(handler),
            handler in _STREAMS,
        )
        app.router.add_route(method, path, door.enter)


async def _nowhere(page: Page) -> web.StreamResponse:
    raise Problem(404, "not_found")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    if request.path.startswith("/static/"):
        # A browser may keep these, but must ask whether they are still the same.
        response.headers["cache-control"] = "no-cache"
