"""URLs that flows write."""

import urllib.parse

from engine_service.core.expressions import Expression
from engine_service.core.expressions.templates import from_parts, split
from engine_service.core.faults import Fault
from engine_service.core.values import Json, as_text
from ripresa.v1.reason_pb2 import Reason


def url_template(source: str) -> Expression:
    """Like `template`, but a value inside the URL cannot change the URL's shape."""
    parts = list(split(source.strip()))

    def join(values: list[Json]) -> str:
        url = ""
        for part, value in zip(parts, values, strict=True):
            if isinstance(part, str):
                url += part
            elif value in (".", "..") and "?" not in url:
                # Escaping would not help: servers read `%2E%2E` as the parent folder too.
                raise Fault(Reason.REASON_FIELD_INVALID, f"`{value}` cannot go in a URL's path")
            else:
                url += urllib.parse.quote(as_text(value), safe="")
        return url

    return from_parts(parts, join)
