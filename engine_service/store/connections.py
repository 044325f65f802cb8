"""Named servers, and their credentials."""

import contextlib
from collections.abc import Collection

import msgspec

from engine_service.core.values import decode, encode
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup
from engine_service.store.rows import Row, reader
from engine_service.store.statements import statements
from engine_service.store.vault import KeyMissing, Vault

_SQL = statements("connections")


class ConnectionRow(msgspec.Struct):
    """What may be shown of a connection."""

    name: str
    origin: str
    credential_names: list[str]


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
        credentials: dict[str, str],
        vault: Vault,
    ) -> None:
        owner = encode([organisation_id, name, origin])
        await self._session.fetch(
            _SQL["save"],
            organisation_id=organisation_id,
            name=name,
            origin=origin,
            credential_names=sorted(credentials),
            credentials=vault.seal(encode(credentials), owner) if credentials else None,
        )

    async def open(
        self, organisation_id: int, name: str, vault: Vault
    ) -> tuple[str, dict[str, str]] | None:
        """The origin and the credentials."""
        row = await self._reads.submit({"organisation_id": organisation_id, "name": name})
        return (row.origin, _unseal(row, vault)) if row else None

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


def _unseal(row: Row, vault: Vault) -> dict[str, str]:
    owner = encode([row.organisation_id, row.name, row.origin])
    return dict(decode(vault.open(row.credentials, owner))) if row.credentials else {}
