"""URLs that flows write, and that servers redirect to.

A valid URL is sent as it stands, since a signature may cover its very bytes. `URL(text)` would
rewrite its escapes, so here it reads only the scheme and the host.
"""

import re
import urllib.parse
from functools import lru_cache

from yarl import URL

from engine_service.core import limits
from engine_service.core.expressions import Expression
from engine_service.core.expressions.templates import from_parts, split
from engine_service.core.faults import Fault
from engine_service.core.media import write_base64
from engine_service.core.pacing import pace
from engine_service.core.values import Json, as_text
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

_SHORT_URL = 500
URL_BYTES = 128 * limits.KIB
# What neither a URL nor a header may hold.
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

# The scheme with the authority, the path, and the query. A fragment is never sent.
_PARTS = re.compile(r"((?:[A-Za-z][\w+.-]*+:)?(?://[^/?#]*)?)([^?#]*)\??([^#]*)")
_START = re.compile(r"[htpsx]+://", re.IGNORECASE)
_LONE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
# What RFC 3986 allows in a path or a query, besides letters, digits and `-._~`.
_ALLOWED = "%/?:@!$&'()*+,;="
_NEEDS_ESCAPE = re.compile(rf"[^\w.~{_ALLOWED}-]|{_LONE_PERCENT.pattern}", re.ASCII)
_HOST_CHARACTERS = len("https://") + 255 + len(":65535")
_HOST = re.compile(r"[\w.~-]+|[0-9a-f]*:[0-9a-f:.]+(?:%[\w.~-]+)?", re.ASCII)
# ASCII and spaces. The rest is left for `_parse`, which knows whether it is in a host's name.
_ESCAPES = {
    code: urllib.parse.quote(chr(code), safe="")
    for code in range(0x3001)
    if code < 128 or chr(code).isspace()
}


def url_template(source: str) -> Expression:
    """Like `template`, but a value inside the URL cannot change the URL's shape."""
    parts = list(split(source.strip()))
    outline = _outline(parts)
    path_end = min(found for mark in "?#" if (found := f"{outline}{mark}".find(mark)) >= 0)
    dots = _dot_segments(outline)

    def join(values: list[Json]) -> str:
        pieces, place, size = [], 0, 0
        for number, (part, value) in enumerate(zip(parts, values, strict=True)):
            if isinstance(part, str):
                pieces.append(part)
                place += len(part)
                continue
            if value is None or (value == "" and place < path_end):
                raise _no_value(parts[:number], value, in_path=place < path_end)
            size += len(text := as_text(value))
            limits.check_size("the URL", size, URL_BYTES)
            pieces.append(text.translate(_ESCAPES))
            place += 1
        url = "".join(pieces)
        if _dot_segments(url) > dots:
            # Escaping would not help: servers read `%2E%2E` as the parent folder too.
            raise Fault(Reason.REASON_FIELD_INVALID, "`.` and `..` cannot go in a URL's path")
        return url

    return from_parts(parts, join)


def _outline(parts: list[str | Expression]) -> str:
    """The URL with a letter in the place of each value."""
    return "".join(part if isinstance(part, str) else "x" for part in parts)


def _dot_segments(url: str) -> int:
    path = url.partition("?")[0].partition("#")[0]
    segments = path.lower().replace("%2e", ".").split("/")
    return segments.count(".") + segments.count("..")


def _no_value(before: list[str | Expression], value: Json, *, in_path: bool) -> Fault:
    number = 1 + sum(not isinstance(part, str) for part in before)
    what = f"its value number {number} is {'null' if value is None else 'empty'}"
    if in_path:
        return Fault(Reason.REASON_FIELD_INVALID, f"{what}, so it would name something else")
    return Fault(Reason.REASON_FIELD_INVALID, f"{what}; put it in `query`, which leaves null out")


def read_url(value: Json, may_be_path: bool) -> URL:
    text = as_text(value).strip()
    if len(text) <= _SHORT_URL:
        return _read_short_url(text, may_be_path)
    limits.check_size("the URL", len(text.encode()), URL_BYTES)
    return _read_url(text, may_be_path)


def _read_url(text: str, may_be_path: bool) -> URL:
    try:
        url = _parse(text)
        is_path = may_be_path and text.startswith("/") and not text.startswith("//")
        if (is_path or _is_web(url)) and not CONTROL.search(text):
            # Joining resolves `.` and `..`, as every client does.
            return url if is_path or "/." not in text else url.join(url.relative())
    except ValueError:
        pass
    raise _not_a_url()


# A flow sends to the same few URLs again and again, and reading one costs a tenth of sending to it.
_read_short_url = lru_cache(maxsize=512)(_read_url)


def check_start(source: str, may_be_path: bool) -> None:
    """Refuses a template that cannot give a URL, whatever its values."""
    try:
        parts = list(split(source.strip()))
    except Fault:
        return  # It has its finding already.
    outline = _outline(parts)
    if len(parts) > 1 and not (_START.match(outline) or (may_be_path and outline[0] == "/")):
        raise _not_a_url()


def _not_a_url() -> Fault:
    # The URL itself is left out, as it may hold a password.
    return Fault(
        Reason.REASON_FIELD_INVALID,
        "not an http or https URL, nor a path beside a `connection`. A value inside a URL is "
        "percent-encoded, so build on a base with one expression: {{ input.base ~ '/orders' }}",
    )


def resolve(base: URL, location: str) -> URL | None:
    """Where a `Location` header leads, or `None` if that is no http or https URL."""
    try:
        reference = _parse(location.strip())
        if reference.raw_path[:1] not in ("", "/"):
            # `join` would decode the folder's name if it had to cut off the last segment itself.
            base = base.with_path(base.raw_path.rpartition("/")[0] + "/", encoded=True)
        url = base.join(reference)
        return url if _is_web(url) else None
    except ValueError:
        return None


def take_login(url: URL) -> tuple[URL, dict[str, str]]:
    """The URL without its `user:password@`, and the header that carries these instead."""
    if url.raw_user is None and url.raw_password is None:
        return url, {}
    login = urllib.parse.unquote_to_bytes(f"{url.raw_user or ''}:{url.raw_password or ''}")
    return url.with_user(None), {"authorization": f"Basic {write_base64(login)}"}


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.raw_host, one.port) == (other.scheme, other.raw_host, other.port)


def shown(url: URL) -> str:
    """Without its query, which may hold a secret."""
    return clip(f"{url.scheme}://{url.host_port_subcomponent}{url.raw_path}", 200)


def _parse(text: str) -> URL:
    parts = _PARTS.match(text)
    assert parts
    above, at, host = parts[1].rpartition("@")
    if len(host) > _HOST_CHARACTERS:
        # DNS allows no more, and IDNA takes half a minute over a name of 20,000 characters.
        raise ValueError("the host's name is too long")
    start = URL(_escape(above) + at + host)
    return URL.build(
        scheme=start.scheme,
        authority=start.raw_authority,
        path=_escape(parts[2]),
        query_string=_escape(parts[3]),
        encoded=True,
    )


def _escape(text: str) -> str:
    """Percent-encodes what cannot stand in a URL, and nothing else."""
    if not _NEEDS_ESCAPE.search(text):
        return text
    pace()
    # A server's header may hold bytes that are not UTF-8. They go back as they came.
    return urllib.parse.quote(_LONE_PERCENT.sub("%25", text), _ALLOWED, errors="surrogateescape")


def _is_web(url: URL) -> bool:
    return url.scheme in ("http", "https") and bool(_HOST.fullmatch(url.raw_host or ""))
