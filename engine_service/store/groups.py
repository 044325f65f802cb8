"""Groups of members."""

from collections.abc import Collection

import msgspec

from engine_service.core.faults import Fault, quote
from engine_service.store.database import Session
from engine_service.store.rows import reader
from engine_service.store.statements import statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("groups")


class Group(msgspec.Struct):
    name: str
    members: list[str]


_read_group = reader(Group)


class Groups:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def save(self, organisation_id: int, group: Group) -> bool:
        """Returns whether anyone has joined it. Call `Members.lock` first."""
        rows = await self._session.fetch(
            _SQL["save"], organisation_id=organisation_id, name=group.name, members=group.members
        )
        return bool(rows)

    async def delete(self, organisation_id: int, name: str) -> None:
        """Call `Members.lock` first."""
        if not await self._session.one(_SQL["delete"], organisation_id=organisation_id, name=name):
            raise no_group(name)

    async def all_of(self, organisation_id: int, names: Collection[str]) -> list[Group]:
        found = await self.named(organisation_id, names)
        for name in names:
            if name not in found:
                raise no_group(name)
        return [found[name] for name in names]

    async def named(self, organisation_id: int, names: Collection[str]) -> dict[str, Group]:
        rows = await self._session.fetch(
            _SQL["named"],
            organisation_id=organisation_id,
            names=[name for name in names if "\0" not in name],
        )
        return {row.name: _read_group(row) for row in rows}

    async def page(self, organisation_id: int, after: str, count: int) -> list[Group]:
        rows = await self._session.fetch(
            _SQL["list"], organisation_id=organisation_id, after=after, count=count
        )
        return [_read_group(row) for row in rows]


def no_group(name: str) -> Fault:
    return Fault(Reason.REASON_GROUP_NOT_FOUND, f"no group {quote(name)}")
