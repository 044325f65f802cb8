"""The log of a run: one step for each visit.

A step is written once, when its visit ends. Until then it is read from the continuation. It holds
facts rather than a sentence, so that each reader gets it in their own language.
"""

from datetime import datetime

import msgspec

from engine_service.core.times import get_time, write_time
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.reason_pb2 import REASON_JOIN_NEVER_FILLS

# The loops and `parallel` nodes around a visit, outermost first, each with its pass or branch.
Passes = tuple[tuple[str, int], ...]
# The kind of the step that says the run was put on another version. It belongs to no node.
MOVE = "move"


class Progress(msgspec.Struct, array_like=True):
    """`run.proto` describes each field."""

    begun: int
    succeeded: int
    failed: int
    total: int
    item: str = ""


class Step(msgspec.Struct, array_like=True, gc=False):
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
    passes: Passes = ()
    progress: Progress | None = None
    undo: bool = False

    @property
    def is_visit(self) -> bool:
        """False for a move's step, and for one which says that a `join` was never reached."""
        return self.reason != REASON_JOIN_NEVER_FILLS and self.kind != MOVE

    @property
    def size(self) -> int:
        return len(self.output) + sum(len(fact.encode()) for fact in (self.facts or {}).values())


pack = msgspec.msgpack.Encoder().encode
unpack = msgspec.msgpack.Decoder(list[Step]).decode

read_passes = msgspec.json.Decoder(Passes).decode

WAIT_KINDS = {
    number: name.removeprefix("WAIT_KIND_").lower() for name, number in pb.WaitKind.items()
}


def open_steps(strand: pb.Continuation, passes: Passes = ()) -> list[Step]:
    """Of a stored strand, and of the branches below it."""
    steps, below = dict[int, Step](), list[Step]()
    for loop in strand.loops:
        step = steps[loop.visit.position] = _open_loop(loop, passes)
        for branch in loop.branches:
            below += open_steps(branch.strand, (*passes, (step.node_id, branch.index)))
        passes = (*passes, (step.node_id, loop.passes - 1))
    if strand.HasField("wait"):
        wait, its_loop = strand.wait, steps.get(strand.wait.visit.position)
        until = write_time(get_time(wait.until_time), "seconds")
        step = steps[wait.visit.position] = _open(wait.visit, WAIT_KINDS[wait.kind], passes)
        step.facts = {"until": until}
        if its_loop:  # It pauses between two passes.
            step.passes, step.progress = its_loop.passes, its_loop.progress
    if strand.HasField("failed"):
        steps.pop(strand.failed.position, None)  # A loop that failed has its step already.
    if strand.HasField("undoing"):
        below += open_steps(strand.undoing.runner.strand)
        for straggler in (each for loser in strand.undoing.losers for each in loser.stragglers):
            below += open_steps(straggler.strand, read_passes(straggler.passes_json))
    return [*steps.values(), *below]


def _open_loop(loop: pb.OpenLoop, passes: Passes) -> Step:
    step = _open(loop.visit, "branches" if loop.branches else "loop", passes)
    step.progress = Progress(loop.passes, loop.succeeded, loop.failed, loop.total, loop.item)
    ended = loop.succeeded + loop.failed
    step.facts = {"passes": str(loop.passes), "ended": str(ended), "total": str(loop.total)}
    return step


def _open(visit: pb.OpenVisit, variant: str, passes: Passes) -> Step:
    start = get_time(visit.start_time)
    return Step(
        visit.position,
        visit.node_id,
        visit.kind,
        start,
        None,
        visit.durable,
        visit.subject_id,
        variant=variant,
        passes=passes,
        undo=visit.undo,
    )
