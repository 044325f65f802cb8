"""A run as the store holds it."""

from collections.abc import Sequence
from datetime import datetime

import msgspec

from engine_service.core.steps import Passes
from engine_service.core.walk.prefixes import Part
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
    undos_left: int = 0
    continuation: Blob | None = None


class ListedWait(msgspec.Struct, array_like=True):
    """One of the waits of a run that has branches. A new field goes at the end, with a default."""

    node_id: str
    kind: str
    # Its approval or its child, if it has one.
    subject_id: str
    wake_at: datetime
    last_error: str
    passes: Passes


def pack_waits(waits: list[ListedWait]) -> Blob:
    return Blob(msgspec.msgpack.encode(waits))


unpack_waits = msgspec.msgpack.Decoder(list[ListedWait]).decode


class WaitRow(msgspec.Struct, omit_defaults=True):
    """Where an unfinished run stands."""

    node_id: str
    kind: str
    approval_id: str | None
    child_run_id: str | None
    attempts: int
    last_error: str
    # `None` while the run is claimed.
    wake_at: datetime | None
    # While the run has branches: its `ListedWait`s, earliest first.
    all_waits: Blob | None = None
    # Only read: when a worker will next pick the row, even if it is claimed.
    due_at: datetime | None = None
    undos_left: int = 0
    undoing: bool = False
    continuation: Blob | None = None


ENDINGS = ("succeeded", "failed", "cancelled")


class RunRecord(msgspec.Struct):
    origin: Origin
    status: Ending | WaitRow
    # The rest is read only when asked for.
    input: bytes | None = None
    continuation: bytes | None = None
    graph: bytes | None = None
    parts: Sequence[Part] = ()

    @property
    def result_bytes(self) -> int:
        status = self.status
        return len(status.output or status.message or b"") if isinstance(status, Ending) else 0

    @property
    def was_stopped(self) -> bool:
        """Whether it has failed only because a run above it has, and holds."""
        return isinstance(self.status, Ending) and self.status.reason == "parent_failed"

    @property
    def state(self) -> str:
        """`running`, `waiting`, or one of `ENDINGS`."""
        if isinstance(self.status, Ending):
            return self.status.outcome
        return "waiting" if self.status.wake_at else "running"


read_origin = reader(Origin)
_read_ending = reader(Ending, stop_at="continuation")
_read_wait_row = reader(WaitRow, stop_at="continuation")


def _read_parts(row: Row) -> list[Part]:
    """They come in order, and a prefix has every index from 0 on."""
    parts: list[Part] = []
    for number, data in zip(row.part_numbers, row.part_data, strict=True):
        goes_on = parts and parts[-1].number == number
        parts.append(Part(number, parts[-1].index + 1 if goes_on else 0, data))
    return parts


def read_run(row: Row) -> RunRecord:
    status = _read_ending(row) if row.outcome in ENDINGS else _read_wait_row(row)
    parts = _read_parts(row) if row.part_numbers else ()
    return RunRecord(read_origin(row), status, row.input, row.continuation, row.graph, parts)
