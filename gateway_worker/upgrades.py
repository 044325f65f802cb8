"""During an upgrade, a run that a new engine wrote may be offered to one that cannot read it.

That is no fault of the run's, so the worker hands its row back and counts no attempt.
"""

import re
import time
from datetime import timedelta

from cachetools import LRUCache

# An engine that has been released cannot be taught a new outcome. So we go by the words that every
# engine uses for a continuation, or a graph, that a newer one wrote.
_UNKNOWN_FORMAT = re.compile(r"it has format (\d+), and this engine reads (?:up to )?(\d+)")
_UNKNOWN_FIELD = "it holds a field that this engine does not know"

_FIRST_PAUSE = timedelta(milliseconds=100)
_LONGEST_PAUSE = timedelta(seconds=5)
_PAUSE_GROWTH = 1.5
_MOST_RUNS_REMEMBERED = 100_000
_HEAD_START_SECONDS = 0.05


def engine_is_too_old(error: str) -> bool:
    """Whether a resume broke only because a newer engine wrote the run."""
    if formats := _UNKNOWN_FORMAT.search(error):
        return int(formats[1]) > int(formats[2])
    return _UNKNOWN_FIELD in error


class HandedBack:
    """The runs that this worker has handed back, and has not resumed since."""

    def __init__(self) -> None:
        self._pauses = LRUCache[str, timedelta](_MOST_RUNS_REMEMBERED)
        self._last_added = float("-inf")

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._pauses

    def add(self, run_id: str) -> timedelta:
        """Returns how long the run is to wait.

        The next try may well reach a newer engine, so the first pause is short. The pauses grow,
        or a worker that reaches only old engines would spin.
        """
        last = self._pauses.get(run_id)
        pause = min(last * _PAUSE_GROWTH, _LONGEST_PAUSE) if last else _FIRST_PAUSE
        self._pauses[run_id], self._last_added = pause, time.monotonic()
        return pause

    def forget(self, run_id: str) -> None:
        self._pauses.pop(run_id, None)

    def head_start(self) -> float:
        """For how many seconds to let other workers go first, before each pick.

        Without it, a worker that calls only an old engine could win the same run every time.
        """
        is_recent = time.monotonic() - self._last_added < 2 * _LONGEST_PAUSE.total_seconds()
        return _HEAD_START_SECONDS if is_recent else 0
