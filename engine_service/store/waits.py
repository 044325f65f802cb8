"""The engine's moves on a wait row, other than its commit."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from engine_service.capacity.memory import SMALL_BYTES
from engine_service.core.walk.prefixes import Part
from engine_service.store.approvals import ApprovalRecord, read_approval
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedStatement, as_json
from engine_service.store.records import Origin, read_origin
from engine_service.store.rows import Row
from engine_service.store.runs import Runs
from engine_service.store.statements import statements
from service_common.waits import DUE_CHANNEL, MOST_ATTEMPTS

_SQL = statements("waits")


class Claimed(msgspec.Struct):
    origin: Origin
    # Of the graph, the input and the continuation together.
    size: int
    has_parts: bool
    graph: bytes | None
    input: bytes
    epoch: int
    commits: int
    attempts: int
    cancel_requested: bool
    has_places: bool
    continuation: bytes
    claimed_at: datetime
    # The approval that it waits for, if that has been settled.
    settled: ApprovalRecord | None
    parts: Sequence[Part] = ()


def _read_claimed(row: Row) -> Claimed:
    return Claimed(
        read_origin(row),
        row.size,
        row.has_parts,
        row.graph,
        row.input,
        row.epoch,
        row.commits,
        row.attempts,
        row.cancel_requested,
        row.has_places,
        row.continuation,
        row.claimed_at,
        read_approval(row) if row.approval_id else None,
    )


class Closed(NamedTuple):
    """A run that has been ended from outside."""

    may_have_approvals: bool
    may_have_commands: bool


class LockedRow(NamedTuple):
    owes_undos: bool
    may_have_children: bool


class RowVersion(NamedTuple):
    """Differs whenever the run has moved."""

    parked: bool
    epoch: int
    commits: int


class _ClaimRequest(msgspec.Struct):
    run_id: str
    organisation_id: int | None
    epoch: int | None
    full_organisations: Sequence[int]


def _as_array(run_ids: Collection[str]) -> str:
    """psycopg would look at the items of a list one by one, in Python."""
    return "{" + ",".join(run_ids) + "}"


class Waits:
    def __init__(self, session: Session, claim: timedelta, runs: Runs) -> None:
        self._session = session
        self._claim = claim
        self._claims = GroupedStatement(
            session, _SQL["claim"], claim=claim, most_attempts=MOST_ATTEMPTS, most_bytes=SMALL_BYTES
        )
        self._locks = GroupedStatement(session, _SQL["lock"])
        self._closes = GroupedStatement(session, _SQL["close"])
        self._cancel_requests = GroupedStatement(session, _SQL["request_cancel"])
        self._reopenings = GroupedStatement(session, _SQL["reopen"])
        self._runs = runs

    async def claim(
        self,
        run_id: str,
        organisation_id: int | None,
        epoch: int | None,
        full_organisations: Sequence[int] = (),
    ) -> Claimed | None:
        """Skips a run of any of `full_organisations`. Its data may need `read_large_data`."""
        row = await self._claims.submit(
            _ClaimRequest(run_id, organisation_id, epoch, full_organisations)
        )
        return _read_claimed(row) if row else None

    async def read_large_data(self, claimed: Claimed) -> bool:
        """Reads the data that a claim leaves out if it is large. False if the run has ended."""
        if claimed.size <= SMALL_BYTES and not claimed.has_parts:
            return True
        record = await self._runs.find(
            claimed.origin.id,
            None,
            with_input=True,
            with_continuation=True,
            expected_bytes=claimed.size,
        )
        if record is None or record.input is None or record.continuation is None:
            return False
        claimed.graph, claimed.input = record.graph, record.input
        claimed.continuation, claimed.parts = record.continuation, record.parts
        return True

    async def renew(self, claims: Collection[tuple[str, int]]) -> list[tuple[str, int]]:
        """Takes pairs of run and epoch, and returns those that no longer hold."""
        rows = as_json([{"run_id": id, "epoch": epoch} for id, epoch in claims])
        lost = await self._session.fetch(_SQL["renew"], rows=rows, claim=self._claim)
        return [(row.run_id, row.epoch) for row in lost]

    async def nudge(self, run_id: str) -> None:
        """In a transaction, this also locks the run's row."""
        await self._session.fetch(_SQL["wake"], run_id=run_id)

    async def nudged(self, run_ids: list[str]) -> set[str]:
        rows = await self._session.fetch(_SQL["nudged"], run_ids=_as_array(run_ids))
        return {row.run_id for row in rows}

    async def clear_nudge(self, run_id: str, epoch: int) -> bool:
        """Returns whether its cancel has been requested."""
        row = await self._session.one(_SQL["clear_nudge"], run_id=run_id, epoch=epoch)
        return bool(row and row.cancel_requested)

    async def lock(self, run_id: str) -> LockedRow | None:
        row = await self._locks.submit({"run_id": run_id})
        return LockedRow(row.owes_undos, row.may_have_children) if row else None

    async def request_cancel(self, run_id: str, *, keeps_undos: bool) -> str | None:
        """Returns its child, if it has one strand and that waits for a child."""
        row = await self._cancel_requests.submit({"run_id": run_id, "keeps_undos": keeps_undos})
        return row.only_child if row else None

    async def keeps_undos(self, run_id: str) -> bool | None:
        """`None` unless its cancel has been requested."""
        row = await self._session.one(_SQL["keeps_undos"], run_id=run_id)
        return row.keeps_undos if row else None

    async def is_cancel_requested(self, run_id: str, epoch: int) -> bool:
        """False as well if that claim is gone."""
        return bool(
            await self._session.one(_SQL["is_cancel_requested"], run_id=run_id, epoch=epoch)
        )

    async def retry_now(self, run_id: str) -> bool:
        """Makes a row that waits to try again due now."""
        return bool(await self._session.one(_SQL["retry_now"], run_id=run_id))

    async def close(
        self, run_id: str, *, only_if_out_of_attempts: bool = False, owes_undos: bool = False
    ) -> Closed | None:
        """With `owes_undos` it is left with at least one, to stand for those of its children."""
        attempts = MOST_ATTEMPTS if only_if_out_of_attempts else None
        row = await self._closes.submit(
            {"run_id": run_id, "attempts": attempts, "least_undos": int(owes_undos)}
        )
        return Closed(row.may_have_approvals, row.may_have_commands) if row else None

    async def reopen(self, run_id: str, ended_at: datetime) -> int | None:
        """The epoch of a new claim on a run that failed at that time. May raise `KeyTaken`."""
        row = await self._reopenings.submit({"run_id": run_id, "ended_at": ended_at})
        return row.epoch if row else None

    async def versions(self, run_ids: Collection[str]) -> dict[str, RowVersion]:
        rows = await self._session.fetch(_SQL["versions"], run_ids=_as_array(run_ids))
        return {row.run_id: RowVersion(row.parked, row.epoch, row.commits) for row in rows}

    async def lag(self) -> tuple[float, int]:
        """By how many seconds the most overdue row is, and how many rows are in back-off."""
        [row] = await self._session.fetch(_SQL["lag"])
        return row.seconds, row.in_back_off

    async def hint(self) -> None:
        """Tells the workers that a row may be due before their next poll."""
        await self._session.fetch(_SQL["hint"], channel=DUE_CHANNEL)
