"""Named servers, and their credentials."""

import contextlib
from collections.abc import Collection
from datetime import timedelta

import msgspec
from yarl import URL

from engine_service.core.connections import Secrets
from engine_service.core.rates import Rate
from engine_service.core.values import encode
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup
from engine_service.store.rows import Row, reader
from engine_service.store.statements import statements
from engine_service.store.vault import KeyMissing, Vault

_SQL = statements("connections")
# These stand among the `credential_names` for the secrets that are no headers.
_URL, _OAUTH2 = ":url", ":oauth2"


class ConnectionRow(msgspec.Struct):
    """What may be shown of a connection."""

    name: str
    origin: str
    credential_names: list[str]
    rate: int | None = None
    rate_period: timedelta | None = None
    concurrency: int | None = None

    @property
    def header_names(self) -> list[str]:
        return [name for name in self.credential_names if name not in (_URL, _OAUTH2)]

    @property
    def has_secret_url(self) -> bool:
        return _URL in self.credential_names

    @property
    def uses_oauth2(self) -> bool:
        return _OAUTH2 in self.credential_names


class Connection(msgspec.Struct):
    """What an attempt needs of a connection."""

    name: str
    origin: URL
    secrets: Secrets
    # Whether it has a rate or a concurrency.
    is_limited: bool


_read_connection = reader(ConnectionRow)


class Connections:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._reads = GroupedLookup(session, _SQL["read"])

    async def save(
        self,
        organisation_id: int,
        name: str,
        origin: str,
        secrets: Secrets,
        vault: Vault,
    ) -> ConnectionRow:
        marks = [_URL] * secrets.has_secret_url + [_OAUTH2] * bool(secrets.oauth2)
        names = [*marks, *sorted(secrets.headers)]
        owner = encode([organisation_id, name, origin, *marks])
        plain = msgspec.json.encode(secrets if marks else secrets.headers)
        await self._session.fetch(
            _SQL["save"],
            organisation_id=organisation_id,
            name=name,
            origin=origin,
            credential_names=names,
            credentials=vault.seal(plain, owner) if names else None,
        )
        return ConnectionRow(name, origin, names)

    async def limit(
        self, organisation_id: int, row: ConnectionRow, rate: Rate | None, concurrency: int | None
    ) -> None:
        (row.rate, row.rate_period), row.concurrency = rate or (None, None), concurrency
        await self._session.fetch(
            _SQL["limit"], organisation_id=organisation_id, **msgspec.structs.asdict(row)
        )

    async def open(self, organisation_id: int, name: str, vault: Vault) -> Connection | None:
        row = await self._reads.submit({"organisation_id": organisation_id, "name": name})
        return (
            Connection(name, URL(row.origin), _unseal(row, vault), row.is_limited) if row else None
        )

    async def origins(self, organisation_id: int, names: Collection[str]) -> dict[str, str]:
        """By name, the origins of those connections that exist."""
        wanted = [name for name in names if "\0" not in name]
        rows = await self._session.fetch(
            _SQL["origins"], organisation_id=organisation_id, names=wanted
        )
        return {row.name: row.origin for row in rows}

    async def page(self, organisation_id: int, after: str, count: int) -> list[ConnectionRow]:
        rows = await self._session.fetch(
            _SQL["list"], organisation_id=organisation_id, after=after, count=count
        )
        return [_read_connection(row) for row in rows]

    async def delete(self, organisation_id: int, name: str) -> bool:
        return bool(
            await self._session.one(_SQL["delete"], organisation_id=organisation_id, name=name)
        )

    async def opens_any(self, vault: Vault) -> bool:
        """False if there are credentials, and the vault has the key to none of a sample."""
        rows = await self._session.fetch(_SQL["sample"])
        for row in rows:
            with contextlib.suppress(KeyMissing):
                _unseal(row, vault)
                return True
        return not rows

    async def rotate(self, vault: Vault) -> int:
        """Encrypts every credential afresh under the first key. Call it in a transaction."""
        rows = await self._session.fetch(_SQL["lock_all"])
        for row in rows:
            await self.save(row.organisation_id, row.name, row.origin, _unseal(row, vault), vault)
        return len(rows)


def _unseal(row: Row, vault: Vault) -> Secrets:
    """The marks are part of the owner, so an engine that knows only headers cannot open the row.

    Its node fails with nothing sent. Otherwise it would send the request to the bare origin.
    """
    if not row.credentials:
        return Secrets()
    marks = [name for name in row.credential_names if name in (_URL, _OAUTH2)]
    plain = vault.open(row.credentials, encode([row.organisation_id, row.name, row.origin, *marks]))
    if marks:
        return msgspec.json.decode(plain, type=Secrets)
    return Secrets(msgspec.json.decode(plain, type=dict[str, str]))
