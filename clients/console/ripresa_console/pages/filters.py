"""What the lists have in common."""

from datetime import UTC, datetime, timedelta
from typing import Any

from ripresa.names import long_name
from ripresa_console.page import Page, Problem


def narrow(request: Any, page: Page, choices: str) -> Any:
    """Applies the page's dates, its page token, and its choice for the request's enum field."""
    query = page.request.query
    request.page_token = query.get("page", "")
    try:
        if since := query.get("since"):
            request.from_time.FromDatetime(_midnight(since))
        if until := query.get("until"):
            request.to_time.FromDatetime(_midnight(until) + timedelta(days=1))
        if choice := query.get(choices):
            enum = request.DESCRIPTOR.fields_by_name[choices].enum_type
            getattr(request, choices).append(enum.values_by_name[long_name(enum, choice)].number)
    except (ValueError, OverflowError):
        raise Problem(400, "bad_filter") from None
    return request


def _midnight(day: str) -> datetime:
    return datetime.strptime(day, "%Y-%m-%d").replace(tzinfo=UTC)
