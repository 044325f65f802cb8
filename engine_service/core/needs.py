"""What a walk needs from whoever drives it, and the answers that it takes."""

from datetime import datetime, timedelta
from typing import ClassVar

from msgspec import Struct
from yarl import URL

from engine_service.core.faults import Fault
from engine_service.core.panel import Escalation
from engine_service.core.values import Json
from ripresa.v1.continuation_pb2 import WaitKind
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure

# Answers


class Reply(Struct):
    """An effect's result, a signal's payload or a child's output."""

    output: Json
    # What the step's sentence may mention.
    facts: dict[str, str] | None = None
    variant: str = ""


class Signalled(Reply):
    """A signal stays unread unless the walk takes it, so the walk says which it has taken."""

    id: int = 0


class NodeFault(Fault):
    """A failure that has more to show beside `steps.<id>.error`."""

    def __init__(
        self, reason: Reason.ValueType, message: str, *, output: dict[str, Json] | None = None
    ) -> None:
        super().__init__(reason, message)
        self.output = output or {}


class ChildReply(Reply):
    # The undos that the child hands over, a line for each.
    undos: bytes = b""


class ChildFault(NodeFault):
    was_cancelled = False
    # It was stopped with its undos kept, and is to go on if its parent is retried.
    was_stopped = False
    owes_undos = False


class Verdict(Struct):
    """How an approval was settled."""

    outcome: str
    timed_out: bool
    decisions: list[dict[str, Json]]


def decision(
    member: str, approves: bool, time: str, comment: str, form: Json, *, stands_in_for: str = ""
) -> dict[str, Json]:
    """One of a verdict's `decisions`, as flows read it."""
    word = "approve" if approves else "reject"
    made = {"member": member, "decision": word, "time": time, "comment": comment, "form": form}
    return {**made, "stands_in_for": stands_in_for} if stands_in_for else made


class Silence(Struct):
    """No signal came before the deadline."""


Answer = Reply | Verdict | Silence | Fault


class NotYet(Struct):
    """The approval, the signal or the child is still to come. The run may park for it."""

    # When to look again, unless the run is nudged before.
    look_at: datetime
    last_error: str = ""


# Requests for effects. An undo stores its request, so fields keep their names.


class HttpRequest(Struct, tag="http", omit_defaults=True):
    method: str
    # With a connection, it may be only a path or a query, or empty.
    url: URL
    headers: dict[str, str]
    body: bytes | None
    connection: str
    # Whether the flow reads the reply's `body_base64`, which is then kept even for text.
    wants_bytes: bool = False
    # The fields of a form as they are sent, with each file as its object. For flow tests.
    form: list[tuple[str, Json]] | None = None
    # What steps and errors show in place of a URL that holds a connection's secrets.
    shown_url: str = ""


class AgentRequest(Struct, tag="agent"):
    server: str
    command: str
    arguments: bytes


class MailRequest(Struct, tag="mail"):
    subject: str
    body: str
    # `None` for every member.
    to: list[str] | None
    # Addresses outside the organisation.
    emails: list[str] = []


Request = HttpRequest | AgentRequest | MailRequest

# Needs


class Effect(Struct):
    """Commit, do this, and answer with a `Reply` or with one of the faults in `outcomes`.

    Any other fault says that the request could not be made ready, and so was not sent.
    """

    request: Request
    timeout: timedelta
    idempotency_key: str
    at_most_once: bool
    # For a mail: those whom earlier attempts have reached.
    reached: tuple[str, ...] = ()
    # What carries the run's trace on to the server. The driver fills it in.
    trace_headers: dict[str, str] = {}


class Question(Struct):
    """Ask this, unless it has been asked, and answer with the `Verdict`."""

    kind: ClassVar = WaitKind.WAIT_KIND_APPROVAL

    title: str
    description: str
    until: datetime
    outcome_on_timeout: str
    # `None` for every approver.
    approvers: list[str] | None
    quorum: int
    four_eyes: bool
    form: bytes | None
    remind_every: timedelta | None
    # Earliest first, and all before `until`.
    escalations: list[Escalation]


class Listen(Struct):
    """Answer with a signal of this name, or with `Silence`."""

    kind: ClassVar = WaitKind.WAIT_KIND_SIGNAL

    name: str
    until: datetime


class Call(Struct):
    """Start this child, unless it has been started, and answer with how it ended."""

    kind: ClassVar = WaitKind.WAIT_KIND_SUBFLOW

    flow: str
    version: int
    input: Json
    input_json: bytes
    # Not a deadline: a child may take as long as it likes.
    until: datetime


# What may take days to be answered. A node asks for these itself, so they are instructions too.
Awaited = Question | Listen | Call
Need = Effect | Awaited


def size_of(need: Need) -> int:
    """The bytes that it sends."""
    if not isinstance(need, Effect):
        return len(need.input_json) if isinstance(need, Call) else 0
    request = need.request
    return len(request.arguments if isinstance(request, AgentRequest) else request.body or "")


# How a turn ends, unless the walk simply waits


class GoOn(Struct):
    """Advance again once this turn's waits have been looked for, as more may be due."""


class Checkpoint(Struct):
    """Commit and go on. A heavy walk asks for this so as to hold neither memory nor the CPU."""


class Succeeded(Struct):
    output: bytes
    # For a parent to take over, a line for each.
    undos: bytes = b""


class Failed(Struct):
    failure: Failure


class Cancelled(Struct):
    """Only a run that may have undos hears of its cancel. Any other is ended from outside."""


Ending = Succeeded | Failed | Cancelled
