"""Every limit on a flow. Passing one is always an error, never a silent cut."""

from dataclasses import dataclass
from datetime import timedelta

from engine_service.core.faults import Fault
from ripresa.v1.reason_pb2 import Reason

KIB = 1 << 10
MIB = 1 << 20

NODES = 2_000
WIRES = 10_000
GRAPH_BYTES = 2 * MIB
# Operators and punctuation in a graph. They are what makes it large once compiled.
SYMBOLS = 600_000
LOOP_DEPTH = 3
CHAIN = 3

PAYLOAD_BYTES = 1 * MIB
PAYLOAD_DEPTH = 64
STATE_BYTES = 2 * MIB
STATE_DEPTH = 128
INTEGER_DIGITS = 4_000

EXPRESSION_CHARACTERS = 10_000
EXPRESSION_DEPTH = 100
# Bytes of data that the expressions of one visit may read and build.
VISIT_WORK = 64 * MIB

WAIT = timedelta(days=30)
EFFECT_TIMEOUT = timedelta(seconds=300)
EFFECT_ATTEMPTS = 100

NAME_CHARACTERS = 256
QUESTION_BYTES = 64 * KIB
FORM_BYTES = 16 * KIB
QUORUM = 20
REMINDERS = 100
MAILBOX = 100


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits that an installation may change."""

    passes: int = 100
    visits: int = 500
    inline_delay: timedelta = timedelta(seconds=30)


def check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        rounded = f"{limit // MIB} MiB" if limit >= MIB else f"{limit // KIB} KiB"
        raise Fault(
            Reason.REASON_PAYLOAD_TOO_LARGE,
            f"{what} takes {size:,} bytes; the limit is {rounded} ({limit:,} bytes)",
        )
