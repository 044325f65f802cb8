"""What a run's wait row says of it, so that callers need not read its continuation."""

from datetime import datetime

from engine_service.core.steps import WAIT_KINDS
from engine_service.core.walk import Walk
from engine_service.core.walk.continuation import Wait
from engine_service.store.grouping import Blob
from engine_service.store.records import ListedWait, WaitRow, pack_waits
from ripresa.v1.continuation_pb2 import (
    WAIT_KIND_APPROVAL,
    WAIT_KIND_EFFECT,
    WAIT_KIND_SUBFLOW,
    WAIT_KIND_UNSPECIFIED,
)


def wait_row(walk: Walk, attempts: int, wake_at: datetime | None, continuation: Blob) -> WaitRow:
    wait, all_waits = walk.continuation.root.wait, None
    if walk.is_forked:
        waits = sorted(
            (each for each in walk.waits if each.kind != WAIT_KIND_EFFECT), key=walk.time_of
        )
        all_waits = pack_waits([_listed(each, walk.time_of(each)) for each in waits])
        if wake_at:
            wait = next(iter(waits), None)
        elif len(waits) == len(walk.waits):
            # With no effect in flight it is held only to send mail, and reads as parked.
            wait = next((each for each in waits if each.kind == WAIT_KIND_APPROVAL), None)
    kind = wait.kind if wait else WAIT_KIND_UNSPECIFIED
    subject_id = (wait.visit.subject_id if wait else "") or None
    return WaitRow(
        node_id=wait.visit.node.id if wait else "",
        kind=WAIT_KINDS[kind],
        approval_id=subject_id if kind == WAIT_KIND_APPROVAL else None,
        child_run_id=subject_id if kind == WAIT_KIND_SUBFLOW else None,
        attempts=attempts,
        last_error=wait.last_error.replace("\0", " ") if wait else "",
        wake_at=wake_at,
        all_waits=all_waits,
        undos_left=walk.undos_left,
        undoing=walk.is_undoing,
        continuation=continuation,
    )


def _listed(wait: Wait, time: datetime) -> ListedWait:
    visit, kind = wait.visit, WAIT_KINDS[wait.kind]
    return ListedWait(visit.node.id, kind, visit.subject_id, time, wait.last_error, visit.passes)
