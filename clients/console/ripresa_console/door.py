"""What stands in front of every page: who is asking, whether a form is ours, and what went wrong.

A form that cannot be carried out is not lost. The page that says why holds its fields, with one
more named `unsent`. Posting those does nothing but show the form's own page, filled in.
"""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from aiohttp import web

import ripresa
from ripresa.v1.admin_service_pb2 import GetCallerRequest
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.pages import sign_in
from ripresa_console.sessions import Sessions

Handler = Callable[[Page], Awaitable[web.StreamResponse]]

_STATUSES = {
    ripresa.NotFound: 404,
    ripresa.NotAllowed: 403,
    ripresa.Invalid: 400,
    ripresa.Conflict: 409,
}
_PAGE_SECONDS = 15


@dataclass(frozen=True)
class Door:
    engine: ripresa.AsyncClient
    sessions: Sessions
    handler: Handler
    is_for_members: bool
    # For a form's handler: the page that the form stands on.
    form_page: Handler | None
    # A stream takes as long as it needs.
    is_stream: bool

    async def enter(self, request: web.Request) -> web.StreamResponse:
        session = self.sessions.read(request) if self.is_for_members else None
        page = Page(request, self.engine, self.sessions, session)
        try:
            async with asyncio.timeout(None if self.is_stream else _PAGE_SECONDS):
                return await self._answer(page)
        except Problem as problem:
            return self._explain(page, problem.status, problem.key)
        except (ripresa.Unavailable, TimeoutError):
            return self._explain(page, 503, "down")
        except ripresa.Error as error:
            if page.is_link and isinstance(error, ripresa.NotAllowed):
                return self._explain(page, 403, "dead_link")
            if session and error.reason == "token_invalid":
                # The cookie stays. By the time this answer arrives, it may be a new sign-in's.
                return await sign_in.ask(page)
            return self._explain(page, _STATUSES.get(type(error), 500), message=error.message)

    async def _answer(self, page: Page) -> web.StreamResponse:
        if page.request.method == "POST":
            page.form = await _read_form(page.request)
        if not (self.is_for_members or page.is_link):
            return await self.handler(page)
        if detour := _fetch_cookies(page):
            return detour
        if self.is_for_members and page.session is None:
            return await sign_in.ask(page)
        caller = await page.client.call(GetCallerRequest())
        page.member, page.allowed = caller.member, frozenset(caller.allowed)
        page.organisation_id = caller.organisation_id
        if self.form_page and "unsent" in page.form:
            return await self.form_page(page)
        if page.request.method == "POST" and page.session:
            given = page.form.get("form_key", "").encode(errors="replace")
            if not hmac.compare_digest(given, page.session.form_key.encode()):
                raise Problem(403, "stale")
        return await self.handler(page)

    def _explain(self, page: Page, status: int, key: str = "", message: str = "") -> web.Response:
        has_form = bool(self.form_page and page.form)
        return page.render("problem", status, key=key, message=message, has_form=has_form)


async def _read_form(request: web.Request) -> dict[str, str]:
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise Problem(403, "stale")
    try:
        return {name: str(value) for name, value in (await request.post()).items()}
    except (ValueError, LookupError):
        raise Problem(400, "stale") from None


def _fetch_cookies(page: Page) -> web.Response | None:
    """A link on another site arrives without our strict cookies, so a page of ours follows it anew.

    The second address differs from the first, or a browser might take it for a reload.
    """
    url = page.request.rel_url
    if page.request.headers.get("sec-fetch-site") == "cross-site":
        response = page.render("onward", onward=(onward := page.link(onward="")))
        if "onward" not in url.query:
            response.headers["refresh"] = f"0; url={onward}"
        return response
    return redirect(str(url.without_query_params("onward"))) if "onward" in url.query else None
