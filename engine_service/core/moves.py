"""What a node tells the walk to do with a visit."""

from datetime import datetime, timedelta

from msgspec import UNSET, Struct

from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.needs import Awaited, NodeFault, Request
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

    def pause_after(self, failures: int, fault: Fault) -> timedelta | None:
        """How long until the next attempt, or `None` if there is to be none."""
        least = fault.retry_after if isinstance(fault, NodeFault) else None
        if least is None or failures >= self.attempts:
            return None
        seconds = max(self.backoff.total_seconds() * 2 ** (failures - 1), least.total_seconds())
        return timedelta(seconds=seconds) if seconds <= limits.WAIT.total_seconds() else None


class EnterLoop(Struct):
    items: list[Json]


class BreakLoop(Struct):
    pass


class Finish(Struct):
    """End the run, with `vars` as its output unless another is given."""

    output: Json = UNSET


Move = Leave | Assign | Pause | Send | Awaited | EnterLoop | BreakLoop | Finish
