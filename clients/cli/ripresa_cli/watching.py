"""Follows a run to its end, and prints its steps as they happen."""

import sys
import time
from collections import Counter
from typing import TYPE_CHECKING

from ripresa.text import safe
from ripresa.v1.run_pb2 import Run, Step
from ripresa.v1.run_service_pb2 import WatchRunRequest
from ripresa_cli.output import say
from ripresa_cli.report import state_label
from ripresa_cli.timeline import MOST_STEPS, is_long_loop, progress_bar, say_step

if TYPE_CHECKING:
    from ripresa import Client

_NODE_WIDTH = 16
# Between two lines of progress, where the output is no terminal and so cannot be redrawn.
_PROGRESS_SECONDS = 5
_ERASE_LINE = "\r\x1b[K"
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


def follow(client: "Client", request: WatchRunRequest, *, every_step: bool, quiet: bool) -> Run:
    """Returns the run once it has ended."""
    run, printer = Run(), _Printer(every_step=every_step)
    try:
        for change in client.each(request):
            run = change.run
            if not quiet:
                for step in change.steps:
                    printer.add(step, run)
                printer.show_progress(run)
    finally:
        printer.erase_progress()
    return run


class _Printer:
    def __init__(self, *, every_step: bool) -> None:
        self._every_step = every_step
        # How many have been seen of each sort of step that a run can have very many of.
        self._counts = Counter[str]()
        # By position: the steps that were printed when they parked, and the open long loops.
        self._parked: set[int] = set()
        self._loops: dict[int, Step] = {}
        self._is_drawn = False
        self._last_line, self._next_line_time = "", 0.0

    def add(self, step: Step, run: Run) -> None:
        """A step is printed when it parks, and when it ends."""
        if ended := step.HasField("elapsed"):
            self._loops.pop(step.position, None)
            self._parked.discard(step.position)
        else:
            if is_long_loop(step):
                self._loops[step.position] = step
            # An open loop comes again with each pass.
            if not step.durable or step.position in self._parked:
                return
            self._parked.add(step.position)
        needs_decision = bool(step.approval_id) and not ended
        if needs_decision or self._has_room_for(step):
            self.erase_progress()
            say_step(step, run.start_time, _NODE_WIDTH)
        if needs_decision:
            say(f"{'':16}to decide: ripresa approve {step.approval_id}")

    def _has_room_for(self, step: Step) -> bool:
        """Each sort is counted apart, so that passes that went well crowd out no failure."""
        if self._every_step or not (step.passes or step.undo):
            return True
        sort = "failures" if step.reason else "undos" if step.undo else "passes"
        self._counts[sort] += 1
        if self._counts[sort] == MOST_STEPS + 1:
            self.erase_progress()
            say(f"{'':14}⋮ leaving out the rest of the {sort}; --all shows every step", dim=True)
        return self._counts[sort] <= MOST_STEPS

    def show_progress(self, run: Run) -> None:
        """Of the undos, or else of the outermost long loop that is open."""
        if run.undoing:
            line = f"{'':16}{state_label(run)}"
        elif self._loops:
            loop = self._loops[min(self._loops)]
            line = f"{'':16}{loop.node_id:{_NODE_WIDTH}}  {progress_bar(loop.progress)}"
        else:
            return
        if sys.stdout.isatty():
            # Without wrapping, as only the last row of a wrapped line could be erased.
            sys.stdout.write(_ERASE_LINE + _NO_WRAP + safe(line) + _WRAP)
            sys.stdout.flush()
            self._is_drawn = True
        elif line != self._last_line and time.monotonic() >= self._next_line_time:
            say(line)
            self._last_line, self._next_line_time = line, time.monotonic() + _PROGRESS_SECONDS

    def erase_progress(self) -> None:
        if self._is_drawn:
            sys.stdout.write(_ERASE_LINE)
            self._is_drawn = False
