"""The sign-in page, signing in with a token, and signing out. See `provider` for OpenID Connect."""

import re
from contextlib import suppress

from aiohttp import web
from yarl import URL

import ripresa
from ripresa.v1 import sign_in_service_pb2 as pb
from ripresa_console.page import LANGUAGE_COOKIE, Page, redirect
from ripresa_console.words import LANGUAGE_NAMES

_YEAR = 365 * 86_400
# A path here. A browser would take `//host` or `/\host` for another site.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
# For a call that the page can do without.
_PATIENCE_SECONDS = 3


async def ask(page: Page) -> web.Response:
    wanted = page.request.raw_path
    if page.request.method == "GET":
        return redirect(str(URL("/sign-in").with_query(back=wanted)))
    page.form["unsent"] = "yes"
    return await render(page, 403, wanted, page.words["sign_in"]["ended"])


async def show(page: Page) -> web.Response:
    query = page.request.query
    # The link that `ripresa dev` prints. Another site must not sign anyone in as its own member.
    if "token" in query and page.request.headers.get("sec-fetch-site", "none") == "none":
        return await _sign_in(page, query["token"], "/")
    return await render(page, 200, query.get("back", "/"))


async def submit(page: Page) -> web.Response:
    return await _sign_in(page, page.form.get("token", ""), page.form.get("back", ""))


async def sign_out(page: Page) -> web.Response:
    if await _end_session(page):
        response = redirect("/sign-in")
    else:
        response = await render(page, 503, "/", page.words["sign_in"]["not_ended"])
    page.sessions.end(response)
    return response


async def change_language(page: Page) -> web.Response:
    response = redirect(own_path(page.form.get("back", "")))
    if (language := page.form.get("language", "")) in LANGUAGE_NAMES:
        page.sessions.remember(response, LANGUAGE_COOKIE, language, _YEAR)
    return response


async def render(
    page: Page, status: int, back: str, error: str = "", detail: str = ""
) -> web.Response:
    try:
        provider = (await page.engine.call(pb.GetProviderRequest(), timeout=_PATIENCE_SECONDS)).name
    except ripresa.Error:
        provider, error = "", error or page.words["problem"]["down_title"]
    return page.render(
        "sign_in", status, back=own_path(back), provider=provider, error=error, detail=detail
    )


async def enter(page: Page, session: pb.Session, back: str) -> web.Response:
    # The cookie of any earlier session is about to be lost, so nobody could sign out of that.
    await _end_session(page)
    # After a 307 the browser posts the same fields again, which fills in the form that was unsent.
    response = redirect(own_path(back), 307 if "unsent" in page.form else 303)
    page.sessions.begin(response, session.secret)
    return response


def own_path(path: str) -> str:
    return path if _OWN_PATH.fullmatch(path) else "/"


async def _sign_in(page: Page, token: str, back: str) -> web.Response:
    try:
        begun = await page.client_for(token).call(pb.CreateSessionRequest())
    except ripresa.NotAllowed as error:
        return await render(page, 403, back, error.message)
    except ripresa.Unavailable:
        return await render(page, 503, back, page.words["problem"]["down_title"])
    return await enter(page, begun.session, back)


async def _end_session(page: Page) -> bool:
    """False if this browser has one, and the engine could not be told."""
    with suppress(ripresa.Error):
        if session := page.sessions.read(page.request):
            request = pb.EndSessionRequest(secret=session.token)
            await page.engine.call(request, timeout=_PATIENCE_SECONDS)
        return True
    return False
