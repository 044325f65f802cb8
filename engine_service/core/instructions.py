"""What a node tells the walk to do with a visit."""

from datetime import datetime, timedelta

from msgspec import UNSET, Struct

from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.needs import Awaited, Request
from engine_service.core.outcomes import FailedAttempt, Outcome
from engine_service.core.values import Json


class Leave(Struct):
    """End the visit, and follow the wires of a port."""

    port: str = "ok"
    output: Json = UNSET
    # The step's sentence is the catalogue's for `variant`, or else for the node's kind.
    facts: dict[str, str] | None = None
    variant: str = ""
    level: int = 0
    # For a port that must not read as a success when nothing is wired to it.
    if_unwired: Fault | None = None


class Assign(Struct):
    values: dict[str, Json]
    leave: Leave


class Pause(Struct):
    until: datetime


class Send(Struct):
    request: Request
    timeout: timedelta
    attempts: int
    backoff: timedelta
    at_most_once: bool
    max_backoff: timedelta | None = None

    def pause_after(self, fault: FailedAttempt, before: Outcome, failures: int) -> timedelta | None:
        """How long until the next attempt, or `None` if there is to be none.

        `before` is the outcome of the attempts before this one, and `failures` counts this one too.
        """
        is_still_working = fault.is_conflict and before != Outcome.NOT_HAPPENED
        if failures >= self.attempts or (fault.final and not is_still_working):
            return None
        if self.at_most_once and fault.outcome != Outcome.NOT_HAPPENED:
            return None
        doubled = self.backoff.total_seconds() * 2 ** (failures - 1)
        if self.max_backoff is not None:
            doubled = min(doubled, self.max_backoff.total_seconds())
        seconds = max(doubled, fault.retry_after.total_seconds())
        return timedelta(seconds=seconds) if seconds <= limits.WAIT.total_seconds() else None


class EnterLoop(Struct):
    items: list[Json]


class BreakLoop(Struct):
    pass


class Finish(Struct):
    """End the run, with `vars` as its output unless another is given."""

    output: Json = UNSET


Instruction = Leave | Assign | Pause | Send | Awaited | EnterLoop | BreakLoop | Finish
