"""The commands of agents that call in. `sql/commands.sql` lists the states that they go through."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from engine_service.core import limits
from engine_service.store.database import Session
from engine_service.store.grouping import Blob, GroupedLookup, GroupedStatement, as_json
from engine_service.store.rows import reader
from engine_service.store.statements import statements

_SQL = statements("commands")

# The origin of every connection whose agents call in.
PULL = "pull://"
# In one `take`, unless the first command alone is larger.
_MOST_BYTES = 1 * limits.MIB
MOST_LAPSES_AT_ONCE = 1_000
# An engine whose claims are set shorter than this shortens its leases too.
_LEASE = timedelta(seconds=10)


class AgentPool(NamedTuple):
    """The agents that call in for the commands of one connection."""

    organisation_id: int
    connection: str


class NewCommand(msgspec.Struct):
    id: str
    connection: str
    name: bytes
    arguments: Blob
    idempotency_key: str
    trace_parent: str
    timeout_seconds: float
    at_most_once: bool
    sensitive: bool


class HandOut(msgspec.Struct):
    run_id: str
    id: str
    hand_outs: int
    name: bytes
    arguments: bytes
    idempotency_key: str
    trace_parent: str
    timeout: timedelta


class Lease(msgspec.Struct):
    """What an agent says that it holds."""

    organisation_id: int
    connection: str
    run_id: str
    id: str
    hand_outs: int


class Renewal(Lease):
    progress: Blob | None


class Result(Lease):
    # `succeeded` or `failed`.
    state: str
    answer: Blob


class CommandRecord(msgspec.Struct):
    state: str
    hand_outs: int
    is_cancelled: bool
    ended_at: datetime | None
    answer: bytes | None


class CommandSummary(msgspec.Struct):
    """What callers may see of a command."""

    id: str
    connection: str
    state: str
    hand_outs: int
    progress: bytes | None
    has_agent: bool


_read_hand_out = reader(HandOut)
_read_record = reader(CommandRecord)
_read_summary = reader(CommandSummary)


class Commands:
    def __init__(self, session: Session, claim: timedelta) -> None:
        self._session = session
        self.lease = min(claim, _LEASE)
        self._renewals = GroupedStatement(session, _SQL["renew"], lease=self.lease)
        self._results = GroupedStatement(session, _SQL["finish"])
        self._cancels = GroupedStatement(session, _SQL["cancel"])
        self._reads = GroupedLookup(session, _SQL["read"])

    # For agents

    async def take(self, pool: AgentPool, most: int) -> list[HandOut]:
        rows = await self._session.fetch(
            _SQL["take"], **pool._asdict(), most=most, most_bytes=_MOST_BYTES, lease=self.lease
        )
        return [_read_hand_out(row) for row in rows]

    async def renew(self, renewals: Sequence[Renewal]) -> list[bool]:
        """For each, whether its agent is to go on."""
        size = sum(len(each.progress or b"") for each in renewals)
        return [row is None for row in await self._renewals.submit_together(renewals, size)]

    async def finish(self, results: Sequence[Result]) -> list[bool | None]:
        """For each: true if it is stored now, false if it was before, `None` if it is refused."""
        size = sum(len(each.answer) for each in results)
        rows = await self._results.submit_together(results, size)
        return [row.is_new if row else None for row in rows]

    async def note_agent(self, pool: AgentPool) -> None:
        await self._session.fetch(_SQL["note_agent"], **pool._asdict())

    async def with_queued(self, pools: Collection[AgentPool]) -> list[AgentPool]:
        asked = as_json([each._asdict() for each in pools])
        rows = await self._session.fetch(_SQL["with_queued"], rows=asked)
        return [AgentPool(row.organisation_id, row.connection) for row in rows]

    async def lapse(self, run_out_by: datetime | None) -> int:
        """Returns how many commands it has ended or queued again.

        It sees to those that have timed out, and to the leases that had run out by this time.
        """
        [row] = await self._session.fetch(
            _SQL["lapse"],
            origin=PULL,
            run_out_by=run_out_by,
            most=MOST_LAPSES_AT_ONCE,
            most_hand_outs=limits.HAND_OUTS,
        )
        return int(row.count)

    # For runs

    async def read(self, run_id: str, id: str) -> CommandRecord | None:
        row = await self._reads.read_sized({"run_id": run_id, "id": id})
        return _read_record(row) if row else None

    async def ended(self, run_ids: Mapping[str, str]) -> list[str]:
        """Takes the run of each command, and gives the commands that have ended or are gone."""
        asked = as_json([{"run_id": run_id, "id": id} for id, run_id in run_ids.items()])
        return [row.id for row in await self._session.fetch(_SQL["ended"], rows=asked)]

    async def cancel(self, run_id: str, id: str | None = None) -> None:
        """Withdraws a command that is queued. One that is out gets no further lease."""
        await self._cancels.submit({"run_id": run_id, "id": id})

    async def of_run(self, run_id: str) -> dict[str, CommandSummary]:
        rows = await self._session.fetch(_SQL["of_run"], run_id=run_id, silence=self.lease)
        return {row.id: _read_summary(row) for row in rows}
