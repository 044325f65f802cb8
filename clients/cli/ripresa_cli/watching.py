"""Follows a run to its end, and prints its steps as they happen."""

import sys
import time
from collections import Counter
from collections.abc import Iterator

from ripresa import Client, Unavailable
from ripresa.text import safe
from ripresa.v1.run_pb2 import Run, Step
from ripresa.v1.run_service_pb2 import WatchRunRequest, WatchRunResponse
from ripresa_cli.output import say
from ripresa_cli.report import state_label
from ripresa_cli.timeline import MOST_STEPS, is_long_loop, progress_bar, say_step

_NODE_WIDTH = 16
# Between two lines of progress, where the output is no terminal and so cannot be redrawn.
_PROGRESS_SECONDS = 5
# How long an engine that goes away in the middle of a run may take to come back.
_RESTART_SECONDS = 60
_ERASE_LINE = "\r\x1b[K"
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"


def follow(client: Client, request: WatchRunRequest, *, every_step: bool, quiet: bool) -> Run:
    """Returns the run once it has ended."""
    run, printer = Run(), _Printer(every_step=every_step)
    try:
        for change in _changes(client, request):
            run = change.run
            if not quiet:
                for step in change.steps:
                    printer.add(step, run)
                printer.show_progress(run)
    finally:
        printer.erase_progress()
    return run


def _changes(client: Client, request: WatchRunRequest) -> Iterator[WatchRunResponse]:
    """Goes on across a restart of the engine, after which every step comes again."""
    pauses_left = 0  # An engine that has never answered is reported at once.
    while True:
        try:
            for change in client.each(request):
                # By its id from now on, as a key may pass to a newer run.
                request, pauses_left = WatchRunRequest(run_id=change.run.id), _RESTART_SECONDS
                yield change
            return
        except Unavailable:
            if not pauses_left:
                raise
            pauses_left -= 1
            time.sleep(1)


class _Printer:
    def __init__(self, *, every_step: bool) -> None:
        self._every_step = every_step
        # How many have been seen of each sort of step that a run can have very many of.
        self._counts = Counter[str]()
        # By position: the steps that have ended, those that were printed when they parked, and the
        # open long loops.
        self._ended: set[int] = set()
        self._parked: set[int] = set()
        self._loops: dict[int, Step] = {}
        self._is_drawn = False
        self._last_line, self._next_line_time = "", 0.0

    def add(self, step: Step, run: Run) -> None:
        """A step is printed when it parks, and when it ends."""
        if step.position in self._ended:
            return
        if ended := step.HasField("elapsed"):
            self._ended.add(step.position)
            self._loops.pop(step.position, None)
            self._parked.discard(step.position)
        else:
            if is_long_loop(step):
                self._loops[step.position] = step
            # An open loop comes again with each pass.
            if not step.durable or step.position in self._parked:
                return
            self._parked.add(step.position)
        # A run that is cancelled leaves its step open, but withdraws the approval.
        needs_decision = bool(step.approval_id) and not ended and not run.HasField("end_time")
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
