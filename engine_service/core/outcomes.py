"""What became of an attempt at an effect: it happened, it did not, or nobody knows.

The clients for HTTP, agents and mail, and the mocks of flow tests, only say what they saw, with one
of the functions below. All else follows from the outcome of all the attempts under one key:

                      another attempt      with `at_most_once`   an operator's retry
    not happened      if one could help    the same              a new key
    unknown           if one could help    never                 the same key and request
    happened          if one could help    never                 the same key and request

`Send.pause_after` applies the first two columns, and `reopen` the last.
"""

from datetime import timedelta
from enum import IntEnum

from engine_service.core.faults import Fault
from engine_service.core.needs import NodeFault
from engine_service.core.times import ZERO
from engine_service.core.values import Json
from ripresa.v1 import continuation_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

# The gRPC codes by which an agent says that it has not done the work.
_REFUSALS = (
    "INVALID_ARGUMENT",
    "NOT_FOUND",
    "PERMISSION_DENIED",
    "FAILED_PRECONDITION",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "UNAUTHENTICATED",
)


class Outcome(IntEnum):
    """In this order, so that the outcome of several attempts is the greatest of theirs."""

    NOT_HAPPENED = pb.EFFECT_OUTCOME_NOT_HAPPENED
    UNKNOWN = pb.EFFECT_OUTCOME_UNKNOWN
    HAPPENED = pb.EFFECT_OUTCOME_HAPPENED


class FailedAttempt(NodeFault):
    # For a mail: those who have it, and whom no later attempt is to mail.
    reached: tuple[str, ...] = ()

    def __init__(
        self,
        reason: Reason.ValueType,
        message: str,
        outcome: Outcome,
        output: dict[str, Json] | None = None,
        *,
        final: bool,
        retry_after: timedelta = ZERO,
        is_conflict: bool = False,
    ) -> None:
        """`final` says that another attempt cannot help. A conflict is final as well, unless an
        earlier attempt may have arrived: then it says that the server is still working on that.
        """
        super().__init__(reason, message, output=output)
        self.outcome = outcome
        self.final = final
        self.retry_after = retry_after
        self.is_conflict = is_conflict


class Postponed(Fault):
    """No attempt was made, and none is spent: the run parks, and asks again after `pause`."""

    def __init__(self, message: str, pause: timedelta) -> None:
        super().__init__(Reason.REASON_OVERLOADED, message)
        self.pause = pause


class Interrupted(Postponed):
    """The engine itself has cut the attempt short. It counts as a crash does, and is not spent."""

    def __init__(self, message: str) -> None:
        super().__init__(message, ZERO)


def unsent(reason: Reason.ValueType, message: str, *, final: bool = False) -> FailedAttempt:
    """Nothing can have reached the server."""
    return FailedAttempt(reason, message, Outcome.NOT_HAPPENED, final=final)


def unanswered(reason: Reason.ValueType, message: str, *, final: bool = False) -> FailedAttempt:
    """The request may have arrived, and no answer came."""
    return FailedAttempt(reason, message, Outcome.UNKNOWN, final=final)


def spoiled(
    reason: Reason.ValueType, message: str, output: dict[str, Json], *, final: bool = False
) -> FailedAttempt:
    """The server did the work, but its reply cannot be used."""
    return FailedAttempt(reason, message, Outcome.HAPPENED, output, final=final)


def bad_status(
    status: int, message: str, output: dict[str, Json], retry_after: timedelta
) -> FailedAttempt:
    """Any HTTP status but a success. Only a 4xx says that the work was not done.

    Even then, a 408 may come from a proxy that had passed the request on, and a 409 is how servers
    say that they are still working on this key.
    """
    was_refused = 400 <= status < 500 and status not in (408, 409)
    return FailedAttempt(
        Reason.REASON_HTTP_STATUS,
        message,
        Outcome.NOT_HAPPENED if was_refused else Outcome.UNKNOWN,
        output,
        final=status < 500 and status not in (408, 429),
        retry_after=retry_after,
        is_conflict=status == 409,
    )


def bad_code(code: str, message: str) -> FailedAttempt:
    """Any gRPC status but `OK` from an agent, by its name."""
    if code == "DEADLINE_EXCEEDED":
        return unanswered(Reason.REASON_EFFECT_TIMEOUT, message)
    if code in ("UNAVAILABLE", "CANCELLED"):
        return unanswered(Reason.REASON_CONNECTION_FAILED, message)
    return FailedAttempt(
        Reason.REASON_AGENT_ERROR,
        message,
        Outcome.NOT_HAPPENED if code in _REFUSALS else Outcome.UNKNOWN,
        {"code": code},
        final=True,
        is_conflict=code == "ABORTED",
    )
