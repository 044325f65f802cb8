"""The log of a run: one step for each visit.

A step is written once, when its visit ends. Until then it is read from the continuation. It holds
facts rather than a sentence, so that each reader gets it in their own language.
"""

from datetime import UTC, datetime

import msgspec

from engine_service.core.times import write_time
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.reason_pb2 import REASON_JOIN_NEVER_FILLS


class Step(msgspec.Struct, array_like=True):
    """Stored as MessagePack, by position. A new field goes at the end, with a default."""

    position: int
    node_id: str
    kind: str
    start: datetime
    # `None` while it is open. `variant` then says what it waits for.
    end: datetime | None
    durable: bool
    subject_id: str
    port: str = ""
    facts: dict[str, str] | None = None
    variant: str = ""
    output: bytes = b""
    level: int = 0
    reason: int = 0

    @property
    def is_visit(self) -> bool:
        """False for the step which says that a `join` was never reached."""
        return self.reason != REASON_JOIN_NEVER_FILLS

    @property
    def size(self) -> int:
        return len(self.output) + sum(len(fact.encode()) for fact in (self.facts or {}).values())


pack = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(list[Step]).decode

WAIT_KINDS = {
    number: name.removeprefix("WAIT_KIND_").lower() for name, number in pb.WaitKind.items()
}


def open_steps(continuation: pb.Continuation) -> list[Step]:
    steps = {
        loop.visit.position: _open(loop.visit, "loop", passes=str(loop.passes))
        for loop in continuation.loops
    }
    if continuation.HasField("wait"):
        wait = continuation.wait
        until = write_time(wait.until_time.ToDatetime(UTC), "seconds")
        steps[wait.visit.position] = _open(wait.visit, WAIT_KINDS[wait.kind], until=until)
    if continuation.HasField("failed"):
        steps.pop(continuation.failed.position, None)  # A loop that failed has its step already.
    return list(steps.values())


def _open(visit: pb.OpenVisit, variant: str, **facts: str) -> Step:
    start = visit.start_time.ToDatetime(UTC)
    return Step(
        visit.position,
        visit.node_id,
        visit.kind,
        start,
        None,
        visit.durable,
        visit.subject_id,
        facts=facts,
        variant=variant,
    )
