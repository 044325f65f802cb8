"""What became of an attempt at an effect: it happened, it did not, or nobody knows.

The clients for HTTP, agents and mail only say what they saw, with one of the functions below.
"""

from datetime import timedelta
from enum import IntEnum

from engine_service.core.needs import NodeFault
from engine_service.core.times import ZERO
from engine_service.core.values import Json
from ripresa.v1.reason_pb2 import Reason


class Outcome(IntEnum):
    """In this order, so that the outcome of several attempts is the greatest of theirs."""

    NOT_HAPPENED = 1
    UNKNOWN = 2
    HAPPENED = 3


class FailedAttempt(NodeFault):
    def __init__(
        self,
        reason: Reason.ValueType,
        message: str,
        outcome: Outcome,
        retry_after: timedelta | None,
        output: dict[str, Json] | None = None,
    ) -> None:
        super().__init__(reason, message, output=output, retry_after=retry_after)
        self.outcome = outcome


def unsent(reason: Reason.ValueType, message: str, *, final: bool = False) -> FailedAttempt:
    """Nothing can have reached the server. `final` says that another attempt cannot help."""
    return FailedAttempt(reason, message, Outcome.NOT_HAPPENED, None if final else ZERO)


def unanswered(reason: Reason.ValueType, message: str, *, final: bool = False) -> FailedAttempt:
    """The request may have arrived, and no answer came."""
    return FailedAttempt(reason, message, Outcome.UNKNOWN, None if final else ZERO)


def bad_status(
    status: int, message: str, output: dict[str, Json], retry_after: timedelta
) -> FailedAttempt:
    """Any HTTP status but a success. Only a 4xx says that the work was not done.

    Even then, a 408 may come from a proxy that had passed the request on, and a 409 is how servers
    say that they are still working on this key.
    """
    was_refused = 400 <= status < 500 and status not in (408, 409)
    outcome = Outcome.NOT_HAPPENED if was_refused else Outcome.UNKNOWN
    pause = retry_after if status in (408, 429) or status >= 500 else None
    return FailedAttempt(Reason.REASON_HTTP_STATUS, message, outcome, pause, output)


def spoiled(
    reason: Reason.ValueType, message: str, output: dict[str, Json], *, final: bool = False
) -> FailedAttempt:
    """The server did the work, but its reply cannot be used."""
    return FailedAttempt(reason, message, Outcome.HAPPENED, None if final else ZERO, output)
