import re

from aiohttp import web
from yarl import URL

import ripresa
from ripresa.v1.flow_service_pb2 import ListFlowsRequest
from ripresa_console.page import LANGUAGE_COOKIE, Page, redirect
from ripresa_console.words import LANGUAGE_NAMES

_YEAR = 365 * 86_400
# A path here. A browser would take `//host` or `/\host` for another site.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def ask(page: Page) -> web.Response:
    wanted = page.request.raw_path
    if page.request.method == "GET":
        return redirect(str(URL("/sign-in").with_query(back=wanted)))
    page.form["unsent"] = "yes"
    return page.render("sign_in", 403, back=wanted, error=page.words["sign_in"]["ended"])


async def show(page: Page) -> web.Response:
    query = page.request.query
    # The link that `ripresa dev` prints. Another site must not sign anyone in as its own member.
    if "token" in query and page.request.headers.get("sec-fetch-site", "none") == "none":
        return await _sign_in(page, query["token"], "/")
    return page.render("sign_in", back=query.get("back", "/"), error="")


async def submit(page: Page) -> web.Response:
    return await _sign_in(page, page.form.get("token", ""), page.form.get("back", ""))


async def sign_out(page: Page) -> web.Response:
    page.sessions.end(response := redirect("/sign-in"))
    return response


async def change_language(page: Page) -> web.Response:
    response = redirect(_own(page.form.get("back", "")))
    if (language := page.form.get("language", "")) in LANGUAGE_NAMES:
        page.sessions.remember(response, LANGUAGE_COOKIE, language, _YEAR)
    return response


async def _sign_in(page: Page, token: str, back: str) -> web.Response:
    try:
        # Every member may, and no other kind of token.
        await page.client_for(token).call(ListFlowsRequest(page_size=1))
    except ripresa.NotAllowed as error:
        return page.render("sign_in", 403, back=back, error=error.message)
    except ripresa.Unavailable:
        return page.render("sign_in", 503, back=back, error=page.words["problem"]["down_title"])
    # After a 307 the browser posts the same fields again, which fills in the form that was unsent.
    response = redirect(_own(back), 307 if "unsent" in page.form else 303)
    page.sessions.begin(response, token.strip())
    return response


def _own(path: str) -> str:
    return path if _OWN_PATH.fullmatch(path) else "/"
