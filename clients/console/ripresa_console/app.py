"""The routes, and what stands in front of every page."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

import ripresa
from ripresa.drawing.svg import STYLE
from ripresa.v1.admin_service_pb2 import GetCallerRequest
from ripresa_console.page import Page, Problem
from ripresa_console.pages import approvals, flows, runs, sign_in
from ripresa_console.sessions import Sessions
from ripresa_console.settings import Settings

Handler = Callable[[Page], Awaitable[web.StreamResponse]]

_FOR_ANYONE: dict[str, Handler] = {
    "GET /sign-in": sign_in.show,
    "POST /sign-in": sign_in.submit,
    "POST /language": sign_in.change_language,
    # The link in a mail is its own proof.
    "GET /decide/{id}/{secret}": approvals.show,
    "POST /decide/{id}/{secret}": approvals.decide,
}
_FOR_MEMBERS: dict[str, Handler] = {
    "GET /": approvals.inbox,
    "GET /history": approvals.history,
    "GET /approvals/{id}": approvals.show,
    "POST /approvals/{id}": approvals.decide,
    "GET /runs": runs.search,
    "GET /runs/{id}": runs.show,
    "GET /runs/{id}/changes": runs.changes,
    "POST /runs/{id}/cancel": runs.cancel,
    "POST /runs/{id}/retry": runs.retry,
    "GET /flows": flows.search,
    "GET /flows/{name}": flows.show,
    "POST /flows/{name}": flows.start,
    "POST /sign-out": sign_in.sign_out,
}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
_STATUSES = {
    ripresa.NotFound: 404,
    ripresa.NotAllowed: 403,
    ripresa.Invalid: 400,
    ripresa.Conflict: 409,
}
_PAGE_SECONDS = 15


async def serve(settings: Settings, engine: ripresa.AsyncClient, stop: asyncio.Event) -> None:
    sessions = Sessions(settings.key, is_https=settings.is_https)
    app = web.Application(client_max_size=4 << 20)
    app.on_response_prepare.append(_add_headers)
    app.router.add_get("/graph.css", _graph_style)
    app.router.add_static("/static", Path(__file__).with_name("static"))
    for route, handler in {**_FOR_ANYONE, **_FOR_MEMBERS, "* /{anything:.*}": _nowhere}.items():
        method, path = route.split()
        app.router.add_route(
            method, path, _Door(engine, sessions, handler, route in _FOR_MEMBERS).enter
        )
    # No access log: a mail's link has a secret in its path.
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
    async with engine:
        await runner.setup()
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
            await stop.wait()
        finally:
            await runner.cleanup()


@dataclass(frozen=True)
class _Door:
    engine: ripresa.AsyncClient
    sessions: Sessions
    handler: Handler
    is_for_members: bool

    async def enter(self, request: web.Request) -> web.StreamResponse:
        session = self.sessions.read(request) if self.is_for_members else None
        page = Page(request, self.engine, self.sessions, session)
        if self.is_for_members and session is None:
            return sign_in.ask(page)
        is_link = "secret" in request.match_info
        try:
            async with asyncio.timeout(None if self.handler is runs.changes else _PAGE_SECONDS):
                if request.method == "POST":
                    await _read_form(page)
                if is_link or (session and self.handler is not sign_in.sign_out):
                    caller = await page.client.call(GetCallerRequest())
                    page.member, page.allowed = caller.member, frozenset(caller.allowed)
                return await self.handler(page)
        except Problem as problem:
            return page.render("problem", problem.status, key=problem.key, message="")
        except (ripresa.Unavailable, TimeoutError):
            return page.render("problem", 503, key="down", message="")
        except ripresa.Error as error:
            if is_link and isinstance(error, ripresa.NotAllowed):
                return page.render("problem", 403, key="dead_link", message="")
            if session and error.reason == "token_invalid":
                self.sessions.end(response := sign_in.ask(page))
                return response
            return page.render(
                "problem", _STATUSES.get(type(error), 500), key="", message=error.message
            )


async def _read_form(page: Page) -> None:
    try:
        page.form = {name: str(value) for name, value in (await page.request.post()).items()}
    except (ValueError, LookupError):
        raise Problem(400, "stale") from None
    is_ours = page.request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    given = page.form.get("form_key", "").encode(errors="replace")
    if not is_ours or (
        page.session and not hmac.compare_digest(given, page.session.form_key.encode())
    ):
        raise Problem(403, "stale")


async def _nowhere(page: Page) -> web.StreamResponse:
    raise Problem(404, "not_found")


async def _graph_style(request: web.Request) -> web.Response:
    return web.Response(text=STYLE, content_type="text/css")


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
