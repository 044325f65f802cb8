"""What a walk gives its driver."""

from msgspec import Struct

from engine_service.core import needs
from engine_service.core.steps import Step
from engine_service.core.walk.continuation import Wait


class Turn(Struct):
    """All that one `advance` has done, and what it leaves for the driver to do."""

    # For the next commit: the visits that have ended, and the signals that they took.
    steps: list[Step] = []
    signals: list[int] = []
    # The waits that no longer matter: cancel their work, withdraw their approvals and children.
    stop: list[Wait] = []
    # The waits whose `need` is to be met, or looked into again, by position.
    attend: dict[int, Wait] = {}
    # `None` if nothing can happen until an answer or `Walk.wake_time` comes.
    next: needs.Ending | needs.Checkpoint | needs.GoOn | None = None
    # The engine's own mistake, if one has failed the run. It is for the driver to log.
    bug: Exception | None = None
