"""A run as the store holds it."""

from datetime import datetime

import msgspec

from engine_service.store.grouping import Blob
from engine_service.store.rows import Row, reader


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


ENDINGS = ("succeeded", "failed", "cancelled")


class RunRecord(msgspec.Struct):
    origin: Origin
    status: Ending | WaitRow
    # These three are read only when asked for.
    input: bytes | None = None
    continuation: bytes | None = None
    graph: bytes | None = None

    @property
    def result_bytes(self) -> int:
        status = self.status
        return len(status.output or status.message or b"") if isinstance(status, Ending) else 0

    @property
    def state(self) -> str:
        """`running`, `waiting`, or one of `ENDINGS`."""
        if isinstance(self.status, Ending):
            return self.status.outcome
        return "waiting" if self.status.wake_at else "running"


read_origin = reader(Origin)
_read_ending = reader(Ending, stop_at="continuation")
_read_wait_row = reader(WaitRow, stop_at="continuation")


def read_run(row: Row) -> RunRecord:
    status = _read_ending(row) if row.outcome in ENDINGS else _read_wait_row(row)
    return RunRecord(read_origin(row), status, row.input, row.continuation, row.graph)
