"""A run as the store holds it, and as callers see it."""

from datetime import datetime

import msgspec

from engine_service.core.times import put_time
from ripresa.names import short_names
from ripresa.v1.continuation_pb2 import WaitKind
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import RUN_STATE_RUNNING, RUN_STATE_WAITING, Run, RunState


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
    output: bytes | None = None
    reason: str | None = None
    message: bytes | None = None
    node_id: str | None = None
    continuation: bytes | None = None


class Standing(msgspec.Struct):
    """Where an unfinished run stands."""

    node_id: str
    kind: str
    approval_id: str | None
    child_run_id: str | None
    attempts: int
    last_error: str
    # `None` while the run is claimed.
    wake_at: datetime | None
    continuation: bytes | None = None


ORIGIN_COLUMNS = len(Origin.__struct_fields__)

STATES = short_names(RunState.DESCRIPTOR)[1]


def describe(origin: Origin, status: Ending | Standing) -> Run:
    run = Run(
        id=origin.id,
        flow=origin.flow,
        version=origin.version,
        labels=origin.labels,
        key=origin.key or "",
        parent_run_id=origin.parent_run_id or "",
        depth=len(origin.callers),
        started_by=origin.started_by,
        started_via=origin.started_via,
    )
    put_time(run.start_time, origin.started_at)
    if isinstance(status, Ending):
        run.state = RunState.ValueType(STATES[status.outcome])
        put_time(run.end_time, status.ended_at)
        if status.output is not None:
            run.output_json = status.output.decode()
        if status.reason is not None:
            run.failure.reason = Reason.Value(f"REASON_{status.reason.upper()}")
            # A list reads only the start of it, which may end inside a character.
            run.failure.message = (status.message or b"").decode(errors="ignore")
            run.failure.node_id = status.node_id or ""
        return run
    run.state = RUN_STATE_WAITING if status.wake_at else RUN_STATE_RUNNING
    if status.wake_at or status.last_error:
        waiting = run.waiting
        waiting.node_id, waiting.kind = (
            status.node_id,
            WaitKind.Value(f"WAIT_KIND_{status.kind.upper()}"),
        )
        waiting.approval_id = status.approval_id or ""
        waiting.child_run_id = status.child_run_id or ""
        waiting.attempts, waiting.last_error = status.attempts, status.last_error
        if status.wake_at:
            put_time(waiting.wake_time, status.wake_at)
    return run
