"""Every limit on a flow. Passing one is always an error, never a silent cut."""

from dataclasses import dataclass
from datetime import timedelta

from engine_service.core.faults import Fault
from ripresa.text import write_duration
from ripresa.v1.reason_pb2 import Reason

KIB = 1 << 10
MIB = 1 << 20

NODES = 2_000
WIRES = 10_000
GRAPH_BYTES = 2 * MIB
# Operators and punctuation in a graph. They are what makes it large once compiled.
SYMBOLS = 600_000
LOOP_DEPTH = 3
PARALLEL_DEPTH = 8
CHAIN = 3

# With this many branches and passes live in a run, new passes take their turn. It is also the most
# for a `concurrency`, and for the branches of one `parallel`.
STRANDS = 256
# Branches never wait their turn, so nesting can pass `STRANDS`. Beyond this the run fails.
MOST_STRANDS = 4_096

PAYLOAD_BYTES = 1 * MIB
PAYLOAD_DEPTH = 64
STATE_BYTES = 2 * MIB
STATE_DEPTH = 128
# One loop's items, results and failures, which do not count as state.
LOOP_BYTES = 8 * MIB
# All the data of a run: that of its loops, and the state of every branch and pass.
RUN_BYTES = 16 * MIB
INTEGER_DIGITS = 4_000

EXPRESSION_CHARACTERS = 10_000
EXPRESSION_DEPTH = 100
# Bytes of data that the expressions of one visit may read and build.
VISIT_WORK = 64 * MIB

# The most that a flow's own `limits` can ask for.
MOST_PASSES = 1_000_000
MOST_VISITS = 1_000_000
MOST_WAIT = timedelta(days=400)

WAIT = timedelta(days=30)
EFFECT_TIMEOUT = timedelta(seconds=300)
EFFECT_ATTEMPTS = 100
# How often one attempt's command goes to an agent that calls in, if its leases keep lapsing.
HAND_OUTS = 5

NAME_CHARACTERS = 256
QUESTION_BYTES = 64 * KIB
FORM_BYTES = 16 * KIB
QUORUM = 20
GROUP_MEMBERS = 1_000
ESCALATIONS = 10
REASSIGNMENTS = 100
REMINDERS = 100
MAILBOX = 100
OUTSIDE_ADDRESSES = 100


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits that can be changed. An installation's give the defaults and the caps, and
    `Graph.bounds` puts a flow's own in place of the defaults."""

    passes: int = 100
    visits: int = 500
    inline_delay: timedelta = timedelta(seconds=30)
    wait: timedelta = WAIT
    pass_cap: int = MOST_PASSES
    visit_cap: int = MOST_VISITS
    wait_cap: timedelta = MOST_WAIT

    def too_many_passes(self, needed: int) -> Fault:
        message = f"it needs {needed:,} passes or more; a loop may make {self.passes:,}"
        remedy = self.how_to_allow_passes(needed)
        return Fault(Reason.REASON_ITERATION_LIMIT, f"{message}. {remedy}")

    def how_to_allow_passes(self, needed: int) -> str:
        return _remedy("passes", _with_room(needed, self.pass_cap), f"{self.pass_cap:,}")

    def too_many_visits(self, needed: int = 0) -> Fault:
        """`needed` is given where it is known before the visits have run out."""
        message = f"a run may make {self.visits:,} visits"
        if needed:
            message = f"it needs {needed:,} visits or more; {message}"
        enough = _with_room(needed or self.visits + 1, self.visit_cap)
        remedy = _remedy("visits", enough, f"{self.visit_cap:,}")
        return Fault(Reason.REASON_VISIT_LIMIT, f"{message}. {remedy}")

    def check_wait(self, length: timedelta) -> timedelta:
        if length <= self.wait:
            return length
        days = -(-length // timedelta(days=1))
        enough = f"{days}d" if length <= self.wait_cap else ""
        message = f"{write_duration(length)} is over the limit of {write_duration(self.wait)}"
        remedy = _remedy("wait", enough, write_duration(self.wait_cap))
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, f"{message}. {remedy}")


def _with_room(needed: int, cap: int) -> str:
    """A round number to suggest, about twice what is needed. Nothing if the cap forbids it."""
    twice = 2 * needed
    return str(min(round(twice, 1 - len(str(twice))), cap)) if needed <= cap else ""


def _remedy(name: str, enough: str, cap: str) -> str:
    if enough:
        return f"For more, write `limits: {{{name}: {enough}}}` beside the flow's `name`"
    return f"No flow's `limits.{name}` can go beyond {cap} here"


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        rounded = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // KIB} KiB"
        raise Fault(
            Reason.REASON_PAYLOAD_TOO_LARGE,
            f"{what} takes {size:,} bytes; the limit is {rounded} ({limit:,} bytes)",
        )
