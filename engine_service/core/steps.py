"""The log of a run: one step for each visit.

A step is written once, when its visit ends. Until then it is read from the continuation.
"""

from datetime import UTC, datetime

import msgspec

from engine_service.core.times import write_time
from ripresa.v1 import continuation_pb2 as pb

# A `set` or `log` step repeats its values only up to this size. They are in the run's state or
# the step's message anyway, and a loop would otherwise copy them into the log on every pass.
ECHO_BYTES = 4096


class Step(msgspec.Struct, array_like=True):
    """Stored as MessagePack, by position. A new field goes at the end, with a default."""

    position: int
    node_id: str
    kind: str
    start: datetime
    end: datetime | None
    durable: bool
    port: str = ""
    message: str = ""
    output: bytes = b""
    level: int = 0
    reason: int = 0


pack = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(list[Step]).decode


def open_steps(continuation: pb.Continuation) -> list[Step]:
    steps = {
        loop.visit.position: _open(loop.visit, f"in pass {loop.passes}")
        for loop in continuation.loops
    }
    if continuation.HasField("wait"):
        wait = continuation.wait
        until = write_time(wait.until_time.ToDatetime(UTC))
        steps[wait.visit.position] = _open(wait.visit, _WAITING[wait.kind].format(until))
    return list(steps.values())


_WAITING = {
    pb.WAIT_KIND_DELAY: "waiting until {}",
    pb.WAIT_KIND_APPROVAL: "waiting for a decision until {}",
    pb.WAIT_KIND_EFFECT: "waiting for the answer",
    pb.WAIT_KIND_RETRY: "waiting to try at {}",
}


def _open(visit: pb.OpenVisit, message: str) -> Step:
    start = visit.start_time.ToDatetime(UTC)
    return Step(visit.position, visit.node_id, visit.kind, start, None, visit.durable, "", message)
