"""Signing in by OpenID Connect: the way to the provider, and the way back.

Each way leads through a page of ours that moves on by itself, where a redirect would be usual. On
the way out, the content policy lets no form end up at another site. On the way back, a browser that
comes from another site withholds our strict cookies until a page of ours has sent it on.
"""

import re

from aiohttp import web
from yarl import URL

import ripresa
from ripresa.text import clip
from ripresa.v1 import sign_in_service_pb2 as pb
from ripresa.v1.admin_service_pb2 import GetCallerRequest
from ripresa_console.page import Page
from ripresa_console.pages import sign_in
from ripresa_console.sessions import Attempt, finish_path

_STATE = re.compile(r"[\w-]{1,128}", re.ASCII)
# It is kept in a cookie, and a browser drops one of over 4 KiB.
_LONGEST_BACK = 2_500


async def begin(page: Page) -> web.Response:
    back = sign_in.own_path(page.form.get("back", ""))
    try:
        begun = await page.engine.call(pb.BeginSignInRequest(ask_again="ask_again" in page.form))
    except ripresa.Error as error:
        return await _explain(page, error, back)
    response = _move_on(page, begun.url)
    kept = back if len(back) <= _LONGEST_BACK else "/"
    page.sessions.begin_attempt(
        response, Attempt(begun.state, begun.nonce, begun.code_verifier, kept)
    )
    return response


async def come_back(page: Page) -> web.Response:
    query = page.request.query
    if not _STATE.fullmatch(state := query.get("state", "")):
        return await _not_begun_here(page)
    return _move_on(page, str(URL(finish_path(state)).with_query(query)))


async def finish(page: Page) -> web.Response:
    attempt = page.sessions.read_attempt(page.request, page.request.match_info["state"])
    if attempt is None:
        return await _not_begun_here(page)
    try:
        response = await _redeem(page, attempt)
    except ripresa.Error as error:
        response = await _explain(page, error, attempt.back)
    page.sessions.end_attempt(response, attempt)
    return response


async def choose(page: Page) -> web.Response:
    form = page.form
    request = pb.ChooseOrganisationRequest(
        ticket=form.get("ticket", ""), organisation=form.get("organisation", "")
    )
    try:
        return await _enter(page, (await page.engine.call(request)).session, form.get("back", ""))
    except ripresa.Error as error:
        return await _explain(page, error, form.get("back", ""))


async def resume(page: Page) -> web.Response:
    """Its script brings back the form that was unsent when the browser left for the provider."""
    return page.render("resume", back=sign_in.own_path(page.request.query.get("back", "")))


async def _redeem(page: Page, attempt: Attempt) -> web.Response:
    query = page.request.query
    if "error" in query:
        said = clip(f"{query['error']} {query.get('error_description', '')}", 300)
        return await sign_in.render(page, 403, attempt.back, page.words["sign_in"]["refused"], said)
    request = pb.FinishSignInRequest(
        code=query.get("code", ""),
        issuer=query.get("iss", ""),
        nonce=attempt.nonce,
        code_verifier=attempt.code_verifier,
    )
    finished = await page.engine.call(request)
    if finished.ticket:
        members = sorted(finished.members.items())
        return page.render("choose", members=members, ticket=finished.ticket, back=attempt.back)
    return await _enter(page, finished.session, attempt.back)


async def _enter(page: Page, session: pb.Session, back: str) -> web.Response:
    try:
        await page.client_for(session.secret).call(GetCallerRequest())
    except ripresa.NotAllowed:
        return await sign_in.render(page, 403, back, page.words["sign_in"]["no_role"])
    return await sign_in.enter(page, session, back)


async def _explain(page: Page, error: ripresa.Error, back: str) -> web.Response:
    said = page.words["sign_in"]
    if error.reason == "identity_not_linked":
        return page.render("not_linked", 403, account=error.metadata, back=back)
    if error.reason == "provider_unavailable":
        return await sign_in.render(page, 503, back, said["provider_away"])
    if isinstance(error, ripresa.Unavailable):
        return await sign_in.render(page, 503, back, page.words["problem"]["down_title"])
    return await sign_in.render(page, 403, back, said["refused"], error.message)


async def _not_begun_here(page: Page) -> web.Response:
    return await sign_in.render(page, 403, "/", page.words["sign_in"]["not_begun_here"])


def _move_on(page: Page, url: str) -> web.Response:
    response = page.render("onward", onward=url)
    response.headers["refresh"] = f"0; url={url}"
    return response
