import contextlib
import re
from collections.abc import Mapping

from yarl import URL

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core import limits, urls
from engine_service.core.connections import OAuth2, Secrets
from engine_service.core.faults import Fault, quote
from engine_service.core.nodes.http import FRAMING_HEADERS
from engine_service.core.rates import MOST_PERMITS, Rate, read_rate
from engine_service.effects.url_secrets import SHORTEST
from engine_service.runtime.waits.effects import AGENT_SCHEMES, HTTP_SCHEMES
from engine_service.store import Store
from engine_service.store.commands import PULL
from engine_service.store.connections import ConnectionRow
from engine_service.store.tokens import Caller
from engine_service.store.vault import Vault
from ripresa.v1 import admin_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

# What both HTTP and gRPC can carry.
_HEADER = re.compile(r"(?!grpc-)[a-z0-9_.-]+(?<!-bin)")
_CREDENTIAL_BYTES = 8 * limits.KIB
_SCOPE = re.compile(r"[!#-\[\]-~]+")


class ConnectionHandlers:
    _store: Store
    _vault: Vault

    async def save_connection(
        self, caller: Caller, request: pb.SaveConnectionRequest
    ) -> pb.SaveConnectionResponse:
        name = requests.new_name("name", request.name)
        origin, path, query = _split(request.origin)
        secrets = Secrets(_credentials(request.credentials), path, query)
        if origin == PULL and secrets.headers:
            raise requests.invalid("an agent that calls in gets no credentials: give it a token")
        if request.HasField("oauth2"):
            secrets.oauth2 = _oauth2(request.oauth2, origin, secrets.headers)
        rate = read_rate(request.rate) if request.rate else None
        concurrency = requests.in_range("`concurrency`", request.concurrency, MOST_PERMITS) or None

        async def work(store: Store) -> pb.Connection:
            row = await store.connections.save(
                caller.organisation_id, name, origin, secrets, self._vault
            )
            await store.connections.limit(caller.organisation_id, row, rate, concurrency)
            bounds = {"rate": rate and str(rate), "concurrency": concurrency}
            shown = {"origin": origin, "credential_names": row.credential_names} | {
                name: bound for name, bound in bounds.items() if bound
            }
            await store.audit.record(caller, "SaveConnection", name, shown)
            return _describe(row)

        return pb.SaveConnectionResponse(connection=await self._store.transaction(work))

    async def list_connections(
        self, caller: Caller, request: pb.ListConnectionsRequest
    ) -> pb.ListConnectionsResponse:
        paging = Paging(request, requests.NAME)
        found = await self._store.connections.page(
            caller.organisation_id, paging.token, paging.count
        )
        page, token = paging.cut(found, lambda each: each.name)
        return pb.ListConnectionsResponse(connections=map(_describe, page), next_page_token=token)

    async def delete_connection(
        self, caller: Caller, request: pb.DeleteConnectionRequest
    ) -> pb.DeleteConnectionResponse:
        name = requests.existing("name", request.name, requests.NAME, _no_connection)

        async def work(store: Store) -> None:
            if not await store.connections.delete(caller.organisation_id, name):
                raise _no_connection(name)
            await store.audit.record(caller, "DeleteConnection", name)

        await self._store.transaction(work)
        return pb.DeleteConnectionResponse()


def _describe(row: ConnectionRow) -> pb.Connection:
    return pb.Connection(
        name=row.name,
        origin=row.origin,
        credential_names=row.header_names,
        has_secret_url=row.has_secret_url,
        uses_oauth2=row.uses_oauth2,
        rate=str(Rate(row.rate, row.rate_period)) if row.rate and row.rate_period else "",
        concurrency=row.concurrency or 0,
    )


def _split(text: str) -> tuple[str, str, str]:
    """The origin, the path and the query. No error repeats the text, which may be a secret."""
    if not text.strip().lower().startswith(HTTP_SCHEMES):
        return _origin(text), "", ""
    url = _web_url("origin", text)
    path = "" if url.raw_path == "/" else url.raw_path
    return _origin(str(url.origin())), path, url.raw_query_string


def _web_url(field: str, text: str) -> URL:
    limits.check_size(f"`{field}`", len(text), _CREDENTIAL_BYTES)
    with contextlib.suppress(Fault, ValueError):
        url = urls.read_url(text, may_be_path=False)
        if url.port and url.raw_user is None and url.raw_password is None and "#" not in text:
            return url
    raise requests.invalid(
        f"`{field}` must be an http or https URL, with no `user:password@` and no `#`"
    )


def _oauth2(given: pb.OAuth2, origin: str, headers: Mapping[str, str]) -> OAuth2:
    limits.check_size("`oauth2`", given.ByteSize(), _CREDENTIAL_BYTES)
    if not origin.startswith(HTTP_SCHEMES):
        raise requests.invalid("`oauth2` is for an HTTP connection, and not for an agent")
    if "authorization" in headers:
        raise requests.invalid("`oauth2` sets `authorization`, so that cannot be a credential too")
    for field in ("token_url", "client_id", "client_secret"):
        if not getattr(given, field).strip():
            raise requests.missing(f"oauth2.{field}")
    secret = given.client_secret.strip()
    if len(secret) < SHORTEST or not secret.isprintable():
        raise requests.invalid(
            f"`oauth2.client_secret` must be one line of at least {SHORTEST} characters"
        )
    scopes = tuple(scope for each in given.scopes for scope in each.split())
    if not all(map(_SCOPE.fullmatch, scopes)):
        raise requests.invalid("`oauth2.scopes` can hold only ASCII, and no quote or backslash")
    return OAuth2(
        str(_web_url("oauth2.token_url", given.token_url)),
        given.client_id.strip(),
        secret,
        scopes,
        tuple(sorted(given.parameters.items())),
        given.secret_in_body,
    )


def _origin(text: str) -> str:
    requests.short_text("origin", text, required=True)
    if text == PULL:
        return text
    try:
        url = URL(text)
        (url.raw_host or "").encode("idna")  # As the resolver will.
        is_bare = url.path in ("", "/") and not (
            url.query or url.fragment or url.user or url.password
        )
        if is_bare and url.host and url.port and url.scheme in (*HTTP_SCHEMES, *AGENT_SCHEMES):
            return str(url.origin())
    except ValueError:
        pass
    raise requests.invalid(
        "`origin` is a URL like https://api.example.com/v1 for HTTP, or for an agent a scheme, a "
        "host and a port, and no more: like grpcs://agent.example.com:443. For agents that call "
        f"in, it is just {PULL}"
    )


def _credentials(given: Mapping[str, str]) -> dict[str, str]:
    credentials = {name.lower(): value.strip() for name, value in given.items()}
    if len(credentials) < len(given):
        raise requests.invalid("two credentials have names that differ only in case")
    size = sum(len(name) + len(value) for name, value in credentials.items())
    limits.check_size("the credentials", size, _CREDENTIAL_BYTES)
    for name, value in credentials.items():
        if not _HEADER.fullmatch(name) or name in (*FRAMING_HEADERS, "host"):
            raise requests.invalid(
                "a credential's name must be a header's, such as `authorization`"
            )
        if not (value and value.isascii() and value.isprintable()):
            raise requests.invalid(f"the credential {quote(name)} must be one line of ASCII")
        if len(value) < SHORTEST:
            raise requests.invalid(
                f"the credential {quote(name)} has under {SHORTEST} characters, too few to keep "
                "out of replies; if it is no secret, put it in the node's `headers`"
            )
    return credentials


def _no_connection(name: str) -> Fault:
    return Fault(Reason.REASON_CONNECTION_NOT_FOUND, f"no connection {quote(name)}")
