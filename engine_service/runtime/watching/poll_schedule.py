"""When to ask the database about each run that a caller waits for.

A wait that has just begun tends to end soon, so the pauses start short and grow with its age.
"""

import asyncio
import contextlib
import heapq
import math
import time

# Pauses are powers of two, and end on their own multiples. So many runs fall due together.
_HURRIED_SECONDS = 2**-9
_CALM_SECONDS = 2**-5
_LONGEST_SECONDS = 2**-2
_HURRY_LASTS_SECONDS = 60


class PollSchedule:
    def __init__(self) -> None:
        # Each run's next turn, and when its wait began.
        self._turns: list[tuple[float, str, float]] = []
        self._has_sooner = asyncio.Event()
        self._hurry_until = 0.0

    def hurry(self) -> None:
        """Asking often is wasted on a lone engine, so it begins once another has been noticed."""
        self._hurry_until = time.monotonic() + _HURRY_LASTS_SECONDS

    def add(self, run_id: str, since: float | None, *, is_here: bool) -> None:
        """`since` is `None` for a new wait. A run that is here will most likely announce itself."""
        now = time.monotonic()
        pause = _CALM_SECONDS if is_here or now > self._hurry_until else _HURRIED_SECONDS
        if since is None:
            since, now = now, now + pause
        else:
            pause = min(2 ** math.floor(math.log2(max(pause, (now - since) / 2))), _LONGEST_SECONDS)
        heapq.heappush(self._turns, turn := ((now // pause + 1) * pause, run_id, since))
        if self._turns[0] is turn:
            self._has_sooner.set()

    async def take(self, most: int) -> dict[str, float]:
        """Waits until some are due, and gives each with its `since`."""
        turns, due = self._turns, dict[str, float]()
        while (left := turns[0][0] - time.monotonic() if turns else None) is None or left > 0:
            self._has_sooner.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left and max(left, 0.001)):
                    await self._has_sooner.wait()
        now = time.monotonic()
        while turns and turns[0][0] <= now and len(due) < most:
            _, run_id, due[run_id] = heapq.heappop(turns)
        return due
