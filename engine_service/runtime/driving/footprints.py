"""Estimates the memory that a run holds between two turns."""

from engine_service.capacity.memory import SMALL_BYTES, footprint
from engine_service.core import needs
from engine_service.core.limits import KIB
from engine_service.core.walk.turn import Turn
from engine_service.runtime.driving.active_run import ActiveRun
from ripresa.v1.continuation_pb2 import WAIT_KIND_EFFECT

_WORTH_COUNTING = 1 * KIB
_STEP_BYTES, _STEP_COPIES = 500, 3
_REQUEST_COPIES = 3


class Gauge:
    def __init__(self, run: ActiveRun) -> None:
        self._run = run
        # The length of the walk's data when it was last gone through, and its footprint then.
        self._length = self._of_data = 0

    def measure(self, turn: Turn) -> int:
        """Of the run and of the runs above that are driving it. 0 if that is small."""
        run = self._run
        size = run.input_footprint + run.flow.stored_bytes
        if run.walk.most_bytes > _WORTH_COUNTING:
            size += self._measure_data()
        for step in run.journal.steps:
            # Only a log's or a failure's sentence can be long.
            length = step.size if step.level or step.reason else len(step.output)
            size += _STEP_BYTES + _STEP_COPIES * length
        for child in run.journal.children:
            size += child.size
        if isinstance(turn.next, needs.Succeeded):
            size += footprint(turn.next.output)
        elif run.walk.is_forked:
            for wait in run.walk.waits:
                if wait.kind != WAIT_KIND_EFFECT:  # One in flight is counted with its own task.
                    size += request_footprint(wait.need)
        else:
            for wait in turn.attend.values():
                size += request_footprint(wait.need)
        run.footprint = (size if size > SMALL_BYTES else 0) + (
            run.parent.footprint if run.parent else 0
        )
        return run.footprint

    def _measure_data(self) -> int:
        """Going through all of it at every turn would make a long loop quadratic."""
        texts = list(self._run.walk.continuation.texts())
        if abs((length := sum(map(len, texts))) - self._length) > self._length // 8:
            self._length, self._of_data = length, sum(map(footprint, texts))
        return self._of_data


def request_footprint(need: needs.Need | None) -> int:
    return _REQUEST_COPIES * needs.size_of(need) if need else 0
