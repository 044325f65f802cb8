"""What a walk needs from whoever drives it, and the answers that it takes."""

from datetime import datetime, timedelta

from msgspec import Struct
from yarl import URL

from engine_service.core.faults import Fault
from engine_service.core.times import ZERO
from engine_service.core.values import Json
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Failure


class HttpRequest(Struct):
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes | None
    timeout: timedelta


class Question(Struct):
    title: str
    description: str
    deadline: datetime
    outcome_on_timeout: str


class Effect(Struct):
    """Commit, do this, and answer with a `Reply` or a `NodeFault`."""

    request: HttpRequest
    idempotency_key: str
    at_most_once: bool


class Sleep(Struct):
    """Commit, and go on at this time."""

    until: datetime


class Park(Struct):
    """Commit and let go of the run. It wants waking at this time, or when its approval settles."""

    until: datetime
    # Set the first time that the run parks on an approval.
    question: Question | None = None


class Checkpoint(Struct):
    """Commit and go on. A heavy walk asks for this so as to hold neither memory nor the CPU."""


class Succeeded(Struct):
    output: bytes


class Failed(Struct):
    failure: Failure


Need = Effect | Sleep | Park | Checkpoint | Succeeded | Failed


class Reply(Struct):
    output: Json
    message: str = ""


class NodeFault(Fault):
    """A failure that has more to show beside `steps.<id>.error`, or that a retry may mend."""

    def __init__(
        self,
        reason: Reason.ValueType,
        message: str,
        *,
        output: dict[str, Json] | None = None,
        retry_after: timedelta | None = None,
    ) -> None:
        """`retry_after` is the least pause before a retry, or `None` if a retry cannot help."""
        super().__init__(reason, message)
        self.output = output or {}
        self.retry_after = retry_after


# For a fault that may pass, when the server has not said how soon.
ANY_TIME = ZERO


class Verdict(Struct):
    """How an approval was settled."""

    outcome: str
    timed_out: bool
    decisions: list[dict[str, Json]]


Answer = Reply | NodeFault | Verdict
