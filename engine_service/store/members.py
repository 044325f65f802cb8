"""Organisations, their members, and the members' stand-ins."""

from collections.abc import Collection
from datetime import datetime

import msgspec

from engine_service.core.faults import Fault, quote
from engine_service.core.people import GROUP, Directory, groups_in, members_in
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup
from engine_service.store.rows import Row, reader
from engine_service.store.statements import statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("members")


class Member(msgspec.Struct):
    name: str
    roles: list[str]
    email: str = ""
    locale: str = "en"


class StandIn(msgspec.Struct):
    member: str
    stand_in: str
    until: datetime


_read_member, _read_stand_in = reader(Member), reader(StandIn)


class Members:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._directories = GroupedLookup(session, _SQL["directory"])
        self._parts_of_directories = GroupedLookup(session, _SQL["part_of_directory"])

    async def add_organisation(self, name: str) -> int | None:
        """Its id, or `None` if the name is taken."""
        row = await self._session.one(_SQL["add_organisation"], name=name)
        return row.id if row else None

    async def organisation(self, name: str) -> int:
        [row] = await self._session.fetch(_SQL["organisation"], name=name)
        return int(row.id)

    async def organisations(self, after: str, count: int) -> list[str]:
        rows = await self._session.fetch(_SQL["organisations"], after=after, count=count)
        return [row.name for row in rows]

    async def lock(self, organisation_id: int) -> None:
        """Until the transaction ends, no other changes the organisation's members or groups."""
        await self._session.fetch(_SQL["lock"], organisation_id=organisation_id)

    async def save(self, organisation_id: int, member: Member) -> None:
        """Like `delete`, it locks the organisation until its transaction ends."""
        await self.lock(organisation_id)
        fields = msgspec.structs.asdict(member)
        await self._session.fetch(_SQL["save"], organisation_id=organisation_id, **fields)

    async def delete(self, organisation_id: int, name: str) -> None:
        await self.lock(organisation_id)
        if not await self._session.one(_SQL["delete"], organisation_id=organisation_id, name=name):
            raise no_member(name)

    async def check_has_admin(self, organisation_id: int) -> None:
        if not await self._session.one(_SQL["has_admin"], organisation_id=organisation_id):
            raise Fault(Reason.REASON_LAST_ADMIN, "make another member an admin first")

    async def get(self, organisation_id: int, name: str) -> Member:
        return (await self.all_of(organisation_id, [name]))[0]

    async def all_of(self, organisation_id: int, names: Collection[str]) -> list[Member]:
        found = await self.named(organisation_id, names)
        for name in names:
            if name not in found:
                raise no_member(name)
        return [found[name] for name in names]

    async def named(self, organisation_id: int, names: Collection[str]) -> dict[str, Member]:
        rows = await self._session.fetch(
            _SQL["named"],
            organisation_id=organisation_id,
            names=[n for n in names if "\0" not in n],
        )
        return {row.name: _read_member(row) for row in rows}

    async def page(self, organisation_id: int, after: str, count: int | None) -> list[Member]:
        rows = await self._session.fetch(
            _SQL["list"], organisation_id=organisation_id, after=after, count=count
        )
        return [_read_member(row) for row in rows]

    async def save_stand_in(self, organisation_id: int, it: StandIn) -> list[str]:
        """Gives the member's groups. Call `lock` first, and check that both exist."""
        fields = msgspec.structs.asdict(it) | {"organisation_id": organisation_id}
        [row] = await self._session.fetch(_SQL["save_stand_in"], **fields)
        return list(row.groups)

    async def end_stand_in(self, organisation_id: int, member: str) -> bool:
        """False if the member had none."""
        which = {"organisation_id": organisation_id, "member": member}
        return bool(await self._session.one(_SQL["end_stand_in"], **which))

    async def stand_ins(
        self, organisation_id: int, involving: str, after: str, count: int
    ) -> list[StandIn]:
        page = {"involving": involving, "after": after, "count": count}
        rows = await self._session.search(
            _SQL["stand_ins"], organisation_id=organisation_id, **page
        )
        return [_read_stand_in(row) for row in rows]

    async def directory(self, organisation_id: int) -> Directory:
        """All of it, which takes as long as the organisation is large."""
        return _read_directory(await self._directories.submit({"organisation_id": organisation_id}))

    async def directory_of(
        self, organisation_id: int, names: Collection[str], stand_in: str = ""
    ) -> Directory:
        """Only these members and groups, those whom `stand_in` stands in for, and their stand-ins.

        Any other group has only such of its members as are among them.
        """
        storable = sorted(name for name in names if "\0" not in name)
        part = {"members": members_in(storable), "groups": groups_in(storable)}
        wanted = {"organisation_id": organisation_id, "stand_in": stand_in, **part}
        return _read_directory(await self._parts_of_directories.submit(wanted))


def _read_directory(row: Row | None) -> Directory:
    assert row is not None
    groups: dict[str, list[str]] = {}
    for member in sorted(row.groups or ()):
        for group in row.groups[member]:
            groups.setdefault(GROUP + group, []).append(member)
    stand_ins = dict(sorted(row.stand_ins.items())) if row.stand_ins else {}
    return Directory(row.has_email or {}, groups, stand_ins)


def no_member(name: str) -> Fault:
    return Fault(Reason.REASON_MEMBER_NOT_FOUND, f"no member {quote(name)}")
