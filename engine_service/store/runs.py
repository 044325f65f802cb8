"""Runs, and how one is shown to callers."""

from collections.abc import Collection
from datetime import datetime

import msgspec

from engine_service.core import continuation
from engine_service.core.faults import Fault, quote
from engine_service.store.batch import Batch
from engine_service.store.database import Database, statements
from ripresa.v1.continuation_pb2 import WaitKind
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Run, RunState

_SQL = statements("runs")


class Origin(msgspec.Struct):
    """What never changes in a run."""

    id: str
    organisation_id: int
    flow: str
    version: int
    labels: dict[str, str]
    started_by: str
    started_at: datetime


class Ending(msgspec.Struct, omit_defaults=True):
    outcome: str
    ended_at: datetime
    output: bytes | None = None
    reason: str | None = None
    message: bytes | None = None
    node_id: str | None = None
    continuation: bytes | None = None


class Standing(msgspec.Struct, omit_defaults=True):
    """Where an unfinished run stands."""

    node_id: str
    kind: str
    approval_id: str | None
    attempts: int
    # `None` while the run is claimed.
    wake_at: datetime | None
    last_error: str = ""
    continuation: bytes | None = None


class Earlier(msgspec.Struct):
    """The run that a `request_id` has already started."""

    id: str
    flow: str
    version: int
    graph: bytes | None
    input: bytes


class _Lookup(msgspec.Struct):
    run_id: str
    organisation_id: int | None
    with_input: bool
    with_continuation: bool


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._reads = Batch(database, _SQL["read"])

    async def find(
        self,
        run_id: str,
        organisation_id: int | None,
        *,
        with_input: bool = False,
        with_continuation: bool = False,
    ) -> Run | None:
        lookup = _Lookup(run_id, organisation_id, with_input, with_continuation)
        if (row := await self._reads.submit(lookup)) is None:
            return None
        origin, ending, standing, (input, stored) = row[:7], row[7:13], row[13:19], row[19:]
        run = describe(Origin(*origin), Ending(*ending) if ending[0] else Standing(*standing))
        if input is not None:
            run.input_json = input.decode()
        if stored is not None:
            run.continuation.CopyFrom(continuation.parse(stored))
        return run

    async def by_request(self, organisation_id: int, request_id: str) -> Earlier | None:
        rows = await self._database.fetch(
            _SQL["by_request"], {"organisation_id": organisation_id, "request_id": request_id}
        )
        return Earlier(*rows[0]) if rows else None

    async def unfinished(self, run_ids: Collection[str]) -> dict[str, RunState.ValueType]:
        rows = await self._database.fetch(_SQL["states"], {"run_ids": list(run_ids)})
        return {
            id: RunState.RUN_STATE_WAITING if state == "waiting" else RunState.RUN_STATE_RUNNING
            for id, state in rows
        }


def no_run(run_id: str) -> Fault:
    return Fault(Reason.REASON_RUN_NOT_FOUND, f"no run {quote(run_id)}")


def describe(origin: Origin, status: Ending | Standing) -> Run:
    run = Run(id=origin.id, flow=origin.flow, version=origin.version, labels=origin.labels)
    run.start_time.FromDatetime(origin.started_at)
    if isinstance(status, Ending):
        run.state = RunState.Value(f"RUN_STATE_{status.outcome.upper()}")
        run.end_time.FromDatetime(status.ended_at)
        if status.output is not None:
            run.output_json = status.output.decode()
        if status.reason is not None:
            run.failure.reason = Reason.Value(f"REASON_{status.reason.upper()}")
            run.failure.message = (status.message or b"").decode()
            run.failure.node_id = status.node_id or ""
    elif status.wake_at is None:
        run.state = RunState.RUN_STATE_RUNNING
    else:
        run.state, waiting = RunState.RUN_STATE_WAITING, run.waiting
        waiting.node_id, waiting.approval_id = status.node_id, status.approval_id or ""
        waiting.kind = WaitKind.Value(f"WAIT_KIND_{status.kind.upper()}")
        waiting.attempts, waiting.last_error = status.attempts, status.last_error
        waiting.wake_time.FromDatetime(status.wake_at)
    return run
