"""Who may cast a member's votes for a while."""

from datetime import datetime

import msgspec

from engine_service.store.database import Session
from engine_service.store.rows import reader
from engine_service.store.statements import statements

_SQL = statements("stand_ins")


class StandIn(msgspec.Struct):
    member: str
    stand_in: str
    until: datetime


_read_stand_in = reader(StandIn)


class StandIns:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def save(self, organisation_id: int, it: StandIn) -> list[str]:
        """Gives the member's groups. Call `Members.lock` first, and check that both exist."""
        fields = msgspec.structs.asdict(it)
        [row] = await self._session.fetch(_SQL["save"], organisation_id=organisation_id, **fields)
        return list(row.groups)

    async def end(self, organisation_id: int, member: str) -> bool:
        """False if the member had none."""
        row = await self._session.one(_SQL["end"], organisation_id=organisation_id, member=member)
        return bool(row)

    async def page(
        self, organisation_id: int, involving: str, after: str, count: int
    ) -> list[StandIn]:
        rows = await self._session.search(
            _SQL["list"],
            organisation_id=organisation_id,
            involving=involving,
            after=after,
            count=count,
        )
        return [_read_stand_in(row) for row in rows]
