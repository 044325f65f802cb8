"""What the lists have in common."""

from collections.abc import Collection, Sized
from typing import Any

from aiohttp import web

from ripresa.names import short_names
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.times import end_of_day, read_time


def narrow(request: Any, page: Page) -> None:
    """Applies the page's dates and its page token."""
    query = page.request.query
    request.page_token = query.get("page", "")
    try:
        if since := query.get("since"):
            request.from_time.FromDatetime(read_time(since, query))
        if until := query.get("until"):
            request.to_time.FromDatetime(end_of_day(until, query))
    except (ValueError, OverflowError):
        raise Problem(400, "bad_filter") from None


def choose(request: Any, page: Page, name: str) -> None:
    """Applies the page's choice for the request's enum field of this name."""
    if choice := page.request.query.get(name):
        field = request.DESCRIPTOR.fields_by_name[name]
        if not (number := short_names(field.enum_type)[1].get(choice.lower())):
            raise Problem(400, "bad_filter")
        request.MergeFrom(type(request)(**{name: [number] if field.is_repeated else number}))


def as_spelt(typed: str, names: Collection[str]) -> str:
    """The name that differs from what was typed only in its capitals, if there is just one."""
    alike = [name for name in names if name.casefold() == typed.casefold()]
    return alike[0] if len(alike) == 1 else typed


def render_list(
    page: Page, template: str, items: Sized, more: str, status: int = 200, **values: Any
) -> web.Response:
    """`more` is the token of the next page."""
    first = str(page.request.rel_url.without_query_params("page", "seen"))
    # All that a later page held may be gone, which says nothing of the pages before it.
    if not items and page.request.query.get("page"):
        return redirect(first)
    start = page.number("seen") or 0
    paging = {"start": start + 1, "end": start + len(items), "first": first, "more": more}
    return page.render(template, status, items=items, paging=paging, **values)
