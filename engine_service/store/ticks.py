"""What became of each tick of a schedule. Whoever writes here has locked the flow's row."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec

from engine_service.store.database import Session
from engine_service.store.grouping import as_json
from engine_service.store.ids import first_id_at
from engine_service.store.rows import reader
from engine_service.store.statements import statements

_SQL = statements("ticks")
_MILLISECOND = timedelta(milliseconds=1)


class Tick(msgspec.Struct):
    time: datetime
    # It has one or the other: its own run, or the unfinished one that it was skipped for.
    run_id: str | None
    skipped_for: str | None = None
    backfilled_by: str | None = None


_read_tick = reader(Tick)


class Ticks:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def record(self, organisation_id: int, flow: str, ticks: Sequence[Tick]) -> None:
        await self._session.fetch(
            _SQL["record"], organisation_id=organisation_id, flow=flow, rows=as_json(ticks)
        )

    async def without_run(
        self, organisation_id: int, flow: str, times: Sequence[datetime]
    ) -> list[datetime]:
        asked = [
            {
                "time": time,
                "first_id": first_id_at(time),
                "past_id": first_id_at(time + _MILLISECOND),
            }
            for time in times
        ]
        rows = await self._session.fetch(
            _SQL["without_run"], organisation_id=organisation_id, flow=flow, rows=as_json(asked)
        )
        return [row.time for row in rows]

    async def forget(self, cutoff: datetime, count: int) -> bool:
        """Removes some of the ticks before `cutoff` that have no run. False if there are none."""
        return bool(await self._session.search(_SQL["forget"], cutoff=cutoff, count=count))

    async def forgotten(
        self, organisation_id: int, flow: str, first: datetime, last: datetime
    ) -> tuple[datetime, datetime] | None:
        """The span of the ticks that have been removed, if it meets this one."""
        row = await self._session.one(
            _SQL["forgotten"], organisation_id=organisation_id, flow=flow, first=first, last=last
        )
        return (row.first, row.last) if row else None

    async def page(
        self, organisation_id: int, flow: str, before: datetime | None, count: int
    ) -> list[Tick]:
        rows = await self._session.search(
            _SQL["list"], organisation_id=organisation_id, flow=flow, before=before, count=count
        )
        return [_read_tick(row) for row in rows]
