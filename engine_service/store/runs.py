"""Reads, lists and removes runs."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from engine_service.core.faults import Fault, quote
from engine_service.core.limits import KIB
from engine_service.store import ids
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup, GroupedStatement, as_json
from engine_service.store.records import ENDINGS, RunRecord, read_run
from engine_service.store.rows import reader
from engine_service.store.statements import statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("runs")
# In bytes, as they are stored.
_WAITS_IN_A_PAGE = 128 * KIB


class EarlierRequest(msgspec.Struct):
    """The run that a `request_id` has already been given."""

    id: str
    flow: str
    # `None` if the request only joined the run that held its key.
    version: int | None
    graph: bytes | None
    input: bytes


_read_earlier_request = reader(EarlierRequest)


class RunFilter(msgspec.Struct):
    # By their short names. Empty for all.
    states: Collection[str]
    flow: str | None
    labels: dict[str, str]
    parent_run_id: str | None
    first_id: str
    past_id: str
    overdue_by: timedelta | None
    min_attempts: int | None
    key: str | None
    version: int | None
    with_error: bool


class RunPage(NamedTuple):
    runs: list[RunRecord]
    # So many of them come with all their waits. The others show only that the list goes on.
    whole: int


class Runs:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._reads = GroupedLookup(session, _SQL["read"])
        self._requests = GroupedLookup(session, _SQL["by_request"])
        self._keys = GroupedLookup(session, _SQL["by_key"])
        self._descendants = GroupedStatement(session, _SQL["unfinished_below"])

    async def find(
        self,
        run_id: str,
        organisation_id: int | None,
        *,
        with_input: bool = False,
        with_continuation: bool = False,
        expected_bytes: int = 0,
    ) -> RunRecord | None:
        wanted: dict[str, object] = {
            "run_id": run_id,
            "organisation_id": organisation_id,
            "with_input": with_input,
            "with_continuation": with_continuation,
        }
        row = await self._reads.read_sized(wanted, expected_bytes)
        return read_run(row) if row else None

    async def get(self, run_id: str, organisation_id: int | None, **wanted: Any) -> RunRecord:
        if (record := await self.find(run_id, organisation_id, **wanted)) is None:
            raise no_run(run_id)
        return record

    async def page(self, organisation_id: int, wanted: RunFilter, count: int) -> RunPage:
        states = set(wanted.states or (*ENDINGS, "running", "waiting"))
        running, waiting = "running" in states, "waiting" in states
        stuck = wanted.overdue_by is not None or wanted.min_attempts is not None
        endings = ["failed"] if wanted.with_error else ENDINGS
        outcomes = [] if stuck else sorted(states.intersection(endings))
        if running and waiting and not (stuck or wanted.with_error):
            outcomes.append("unfinished")
        derived = {
            "outcomes": outcomes,
            "by_wait": (running or waiting) and "unfinished" not in outcomes,
            "parked": None if running == waiting else waiting,
            "labels": as_json(wanted.labels) if wanted.labels else None,
        }
        parameters = msgspec.structs.asdict(wanted) | derived
        rows = await self._session.search(
            _SQL["list"],
            organisation_id=organisation_id,
            count=count,
            most_bytes=_WAITS_IN_A_PAGE,
            **parameters,
        )
        return RunPage([read_run(row) for row in rows], sum(row.is_whole for row in rows))

    async def by_request(self, organisation_id: int, request_id: str) -> EarlierRequest | None:
        row = await self._requests.read_sized(
            {"organisation_id": organisation_id, "request_id": request_id}
        )
        return _read_earlier_request(row) if row else None

    async def join_request(
        self, organisation_id: int, request_id: str, run_id: str, input: bytes
    ) -> None:
        await self._session.fetch(
            _SQL["join_request"],
            organisation_id=organisation_id,
            request_id=request_id,
            run_id=run_id,
            input=input,
        )

    async def by_key(
        self, organisation_id: int, flow: str, key: str, *, or_ended: bool = False
    ) -> str | None:
        """The unfinished run that holds the key or, with `or_ended`, else the last that did."""
        row = await self._keys.submit(
            {"organisation_id": organisation_id, "flow": flow, "key": key}
        )
        return row.id if row and (row.is_unfinished or or_ended) else None

    async def children(self, run_id: str) -> tuple[list[str], bool]:
        """Those that are unfinished, and whether any that has ended has undos left."""
        [row] = await self._session.fetch(_SQL["children"], run_id=run_id)
        return row.unfinished or [], bool(row.has_undos)

    async def unfinished_below(self, run_id: str) -> list[str]:
        row = await self._descendants.submit({"run_id": run_id})
        return row.ids if row else []

    async def failed_below(self, run_id: str) -> set[tuple[str, datetime]]:
        """Its failed children, and theirs, each with the time at which it failed."""
        rows = await self._session.fetch(_SQL["failed_below"], run_id=run_id)
        return {(row.id, row.ended_at) for row in rows}

    async def lock(self, run_id: str) -> bool:
        """Returns whether an engine has claimed it. Its wait row is to be locked first."""
        row = await self._session.one(_SQL["lock"], run_id=run_id)
        return bool(row and row.is_claimed)

    async def delete(self, run_ids: list[str], ended_before: datetime | None = None) -> int:
        """Removes those that have ended, with their steps and signals."""
        [row] = await self._session.fetch(
            _SQL["delete"], run_ids=run_ids, ended_before=ended_before
        )
        return int(row.count)

    async def expired(self, cutoff: datetime, after: str, count: int) -> dict[str, bool]:
        """The next runs that started before `cutoff`, and whether each may be removed."""
        rows = await self._session.search(
            _SQL["expired"],
            cutoff=cutoff,
            after=after,
            past_id=ids.first_id_at(cutoff),
            count=count,
        )
        return {row.id: row.may_go for row in rows}


def no_run(run_id: str) -> Fault:
    return Fault(Reason.REASON_RUN_NOT_FOUND, f"no run {quote(run_id)}")


def has_ended(run_id: str) -> Fault:
    return Fault(Reason.REASON_RUN_ENDED, f"run {run_id} has already ended")
