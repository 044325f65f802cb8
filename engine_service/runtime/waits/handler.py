"""What the driver asks of each kind of wait."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from datetime import datetime

from msgspec import Struct

from engine_service.core.needs import Answer, NotYet
from engine_service.core.walk.continuation import Wait
from engine_service.runtime.driving.active_run import ActiveRun

# Something slow that acts on the world. The driver starts it only after its next commit.
Work = Callable[[], Awaitable[Answer | NotYet]]


class Report(Struct):
    # For the walk, now.
    news: Answer | NotYet | None = None
    # When the answer came about, if that was earlier.
    at: datetime | None = None
    work: Work | None = None


class Handler(ABC):
    """Sees to one run's waits of one kind.

    A `Fault` that it raises fails the node, unless it is `Unavailable` or `Unreadable`.
    """

    # Whether its waits begin by acting on the world, which a run puts off if it must leave.
    acts = False

    def __init__(self, run: ActiveRun) -> None:
        self._run = run
        self._store, self._clock = run.services.store, run.services.clock

    def reads(self, wait: Wait) -> bool:
        """False if it needs nothing from the store, which spares each pass of a loop a task."""
        return True

    @abstractmethod
    async def begin(self, wait: Wait) -> Report:
        """What it has to write goes in the run's journal, to be committed with the wait itself."""

    async def look(self, wait: Wait) -> Report:
        """For a wait that has its approval or child, whenever that may have changed."""
        return await self.begin(wait)

    def stop(self, wait: Wait) -> None:  # noqa: B027
        """The walk has gone on without it. The driver cancels its work."""
