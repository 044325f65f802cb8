import re
from collections.abc import Mapping

from yarl import URL

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.core.nodes.http import FRAMING_HEADERS
from engine_service.effects.credentials import SHORTEST
from engine_service.runtime.waits.effects import AGENT_SCHEMES, HTTP_SCHEMES
from engine_service.store import Store
from engine_service.store.tokens import Caller
from engine_service.store.vault import Vault
from ripresa.v1 import admin_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

# What both HTTP and gRPC can carry.
_HEADER = re.compile(r"(?!grpc-)[a-z0-9_.-]+(?<!-bin)")
_CREDENTIAL_BYTES = 8 * limits.KIB


class ConnectionHandlers:
    _store: Store
    _vault: Vault

    async def save_connection(
        self, caller: Caller, request: pb.SaveConnectionRequest
    ) -> pb.SaveConnectionResponse:
        name, origin = requests.new_name("name", request.name), _origin(request.origin)
        credentials = _credentials(request.credentials)
        shown = {"origin": origin, "credential_names": sorted(credentials)}

        async def work(store: Store) -> None:
            await store.connections.save(
                caller.organisation_id, name, origin, credentials, self._vault
            )
            await store.audit.record(caller, "SaveConnection", name, shown)

        await self._store.transaction(work)
        connection = pb.Connection(name=name, origin=origin, credential_names=sorted(credentials))
        return pb.SaveConnectionResponse(connection=connection)

    async def list_connections(
        self, caller: Caller, request: pb.ListConnectionsRequest
    ) -> pb.ListConnectionsResponse:
        paging = Paging(request, requests.NAME)
        found = await self._store.connections.page(
            caller.organisation_id, paging.token, paging.count
        )
        page, token = paging.cut(found, lambda each: each.name)
        response = pb.ListConnectionsResponse(next_page_token=token)
        for each in page:
            response.connections.add(
                name=each.name, origin=each.origin, credential_names=each.credential_names
            )
        return response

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


def _origin(text: str) -> str:
    requests.short_text("origin", text, required=True)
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
        "`origin` is a scheme, a host and a port, and no more: like https://api.example.com for "
        "HTTP, or grpcs://agent.example.com:443 for an agent"
    )


def _credentials(given: Mapping[str, str]) -> dict[str, str]:
    credentials = {name.lower(): value.strip() for name, value in given.items()}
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
