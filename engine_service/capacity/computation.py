"""Runs the core's plain functions on a stack that can be set aside, and taken up again."""

import asyncio
from collections.abc import Callable
from time import monotonic, thread_time
from typing import Any, TypeVar, TypeVarTuple

from greenlet import getcurrent, greenlet

from engine_service.core.pacing import PACER, Pacer

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
Call = tuple[Callable[..., Any], tuple[Any, ...]]

# Reading the thread's own time is a system call, so slices that begin this close share a reading.
_TRUSTED_SECONDS = 0.000_4


class Computation(Pacer):
    """It can make one call after another, as starting a greenlet costs twenty switches."""

    def __init__(self) -> None:
        self._greenlet = greenlet(self._serve)
        # Of its last slice: how long it may be, and when it began.
        self._seconds = self._began = 0.0
        # How far the thread's own time was behind the wall clock, and when that was read.
        self._thread_lag = self._read_at = 0.0
        # `None` once the call has returned.
        self.call: Call | None = None
        self.result: Any = None
        # Set while it is suspended for a call in the subprocess, and not just for its next turn.
        self.for_subprocess: tuple[Call, asyncio.Future[Any]] | None = None

    def go_on(self, seconds: float) -> None:
        """Returns when the call has ended or is suspended. Raises what the call raises."""
        now = monotonic()
        if now - self._read_at > _TRUSTED_SECONDS:
            self._read_at, self._thread_lag = now, now - thread_time()
        self._seconds, self._began = seconds, now
        self._greenlet.switch()

    @property
    def seconds_used(self) -> float:
        """In this slice. The wall clock is ten times quicker to read, and will do within the slice.

        Beyond that, only the thread's own time counts. On a busy machine the system takes the core
        away for milliseconds, and treating that as slow work doubled what a run cost.
        """
        passed = monotonic() - self._began
        if passed <= self._seconds:
            return passed
        return max(thread_time() + self._thread_lag - self._began, 0)

    def discard_if_unfinished(self) -> None:
        if self.call:
            self._greenlet.throw()

    def pace(self) -> None:
        if monotonic() - self._began > self._seconds and self.seconds_used > self._seconds:
            self._suspend()

    def in_subprocess(self, function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        outcome = asyncio.Future[T]()
        self.for_subprocess = (function, arguments), outcome
        self._suspend()
        return outcome.result()

    def _serve(self) -> None:
        PACER.set(self)
        while self.call:
            self.result = self.call[0](*self.call[1])
            self.pace()  # A call that overran in one piece counts as slow too.
            self.call = None
            self._suspend()

    def _suspend(self) -> None:
        event_loop = getcurrent().parent
        assert event_loop is not None
        event_loop.switch()
