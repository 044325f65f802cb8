"""What is secret in a connection, and where a node's URL leads from it."""

import re
import urllib.parse

from msgspec import Struct
from yarl import URL

from engine_service.core import urls
from engine_service.core.faults import Fault, quote
from ripresa.v1.reason_pb2 import Reason

# Stands for a secret wherever one would show.
MASK = "[redacted]"

# A `..` segment, as any server may read it once it has decoded the path.
_CLIMBS = re.compile(r"[/\\]\.\.(?:[/\\;]|$)")


class OAuth2(Struct, frozen=True):
    """How to get a token by the client credentials grant."""

    token_url: str
    client_id: str
    client_secret: str
    scopes: tuple[str, ...] = ()
    parameters: tuple[tuple[str, str], ...] = ()
    secret_in_body: bool = False


class Secrets(Struct, omit_defaults=True):
    """The part of a connection that is stored encrypted."""

    headers: dict[str, str] = {}
    # Those of its URL, escaped as they are sent.
    path: str = ""
    query: str = ""
    oauth2: OAuth2 | None = None

    @property
    def has_secret_url(self) -> bool:
        return bool(self.path or self.query)


def locate(name: str, origin: URL, secrets: Secrets, url: URL) -> tuple[URL, str]:
    """Where a node's URL leads through a connection, and how that place may be shown."""
    joined = origin.join(url)
    if not urls.same_origin(joined, origin):
        message = f"the URL is not at {origin}, the origin of connection {quote(name)}"
        raise Fault(Reason.REASON_ADDRESS_REFUSED, message)
    if not secrets.has_secret_url:
        return joined, urls.shown(joined)
    base, rest = secrets.path.rstrip("/"), url.raw_path
    is_under = not url.absolute or f"{rest}/".startswith(f"{base}/")
    if not is_under or _CLIMBS.search(urllib.parse.unquote(rest)):
        message = f"the URL does not stay under the path of connection {quote(name)}"
        raise Fault(Reason.REASON_ADDRESS_REFUSED, message)
    rest = rest.removeprefix(base) if url.absolute else rest
    whole = URL.build(
        scheme=origin.scheme,
        authority=origin.raw_authority,
        path=base + rest if rest else secrets.path,
        query_string=_join_queries(secrets.query, url.raw_query_string),
        encoded=True,
    )
    return whole, urls.shown(origin.with_path(f"/{MASK}{rest}" if base else rest, encoded=True))


def _join_queries(fixed: str, added: str) -> str:
    """A node cannot replace one of the connection's parameters, as it cannot one of its headers."""

    def name_of(pair: str) -> str:
        return urllib.parse.unquote_plus(pair.partition("=")[0])

    if not (fixed and added):
        return fixed or added
    taken = set(map(name_of, fixed.split("&")))
    return "&".join([fixed, *(pair for pair in added.split("&") if name_of(pair) not in taken)])
