"""A run as the store holds it, and as callers see it."""

from datetime import datetime

import msgspec

from engine_service.core.steps import WAIT_KINDS
from engine_service.core.times import put_time
from engine_service.store.database import Row
from engine_service.store.grouping import Blob
from ripresa.names import short_names
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import RUN_STATE_RUNNING, RUN_STATE_WAITING, Run, RunState, Waiting


class Origin(msgspec.Struct):
    """What is fixed when a run starts."""

    id: str
    organisation_id: int
    flow: str
    version: int
    labels: dict[str, str]
    key: str | None
    parent_run_id: str | None
    # The flows of the runs above it, the root's first.
    callers: list[str]
    started_by: str
    started_via: str
    started_at: datetime


class Ending(msgspec.Struct, omit_defaults=True):
    outcome: str
    ended_at: datetime
    output: Blob | None = None
    reason: str | None = None
    message: bytes | None = None
    node_id: str | None = None
    continuation: Blob | None = None


class WaitRow(msgspec.Struct):
    """Where an unfinished run stands."""

    node_id: str
    kind: str
    approval_id: str | None
    child_run_id: str | None
    attempts: int
    last_error: str
    # `None` while the run is claimed.
    wake_at: datetime | None
    continuation: Blob | None = None


ORIGIN_COLUMNS = len(Origin.__struct_fields__)

STATES = short_names(RunState.DESCRIPTOR)[1]
ENDINGS = ("succeeded", "failed", "cancelled")
_KINDS = {name: number for number, name in WAIT_KINDS.items()}


class RunRecord(msgspec.Struct):
    origin: Origin
    status: Ending | WaitRow
    input: bytes | None = None
    continuation: bytes | None = None
    graph: bytes | None = None

    @classmethod
    def of(cls, row: Row) -> "RunRecord":
        origin, rest = Origin(*row[:ORIGIN_COLUMNS]), row[ORIGIN_COLUMNS:]
        status = Ending(*rest[:6]) if rest[0] in ENDINGS else WaitRow(*rest[6:13])
        return cls(origin, status, *rest[13:])

    @property
    def result_bytes(self) -> int:
        status = self.status
        return len(status.output or status.message or b"") if isinstance(status, Ending) else 0

    @property
    def state(self) -> RunState.ValueType:
        if isinstance(self.status, Ending):
            return RunState.ValueType(STATES[self.status.outcome])
        return RUN_STATE_WAITING if self.status.wake_at else RUN_STATE_RUNNING

    @property
    def run(self) -> Run:
        origin, status = self.origin, self.status
        run = Run(
            id=origin.id,
            flow=origin.flow,
            version=origin.version,
            state=self.state,
            labels=origin.labels or None,
            key=origin.key or "",
            parent_run_id=origin.parent_run_id or "",
            depth=len(origin.callers),
            started_by=origin.started_by,
            started_via=origin.started_via,
        )
        put_time(run.start_time, origin.started_at)
        if isinstance(status, Ending):
            _put_ending(run, status)
        elif status.wake_at or status.last_error:
            _put_standing(run.waiting, status)
        return run


def _put_ending(run: Run, ending: Ending) -> None:
    put_time(run.end_time, ending.ended_at)
    if ending.output is not None:
        run.output_json = ending.output.decode()
    if ending.reason is not None:
        run.failure.reason = Reason.Value(f"REASON_{ending.reason.upper()}")
        # A list reads only the start of it, which may end inside a character.
        run.failure.message = (ending.message or b"").decode(errors="ignore")
        run.failure.node_id = ending.node_id or ""


def _put_standing(waiting: Waiting, standing: WaitRow) -> None:
    waiting.node_id, waiting.kind = standing.node_id, _KINDS[standing.kind]
    waiting.approval_id = standing.approval_id or ""
    waiting.child_run_id = standing.child_run_id or ""
    waiting.attempts, waiting.last_error = standing.attempts, standing.last_error
    if standing.wake_at:
        put_time(waiting.wake_time, standing.wake_at)
