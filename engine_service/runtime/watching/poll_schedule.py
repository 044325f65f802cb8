"""When to ask the database about each run that a caller waits for.

A wait that has just begun tends to end soon, so the pauses start short and grow with its age.
"""

import asyncio
import contextlib
import heapq
import math
import time

# Each pause is a power of two, and ends at a multiple of itself. That makes many runs fall due at
# the same moment, so they share one query.
_FAST_SECONDS = 2**-9
_USUAL_SECONDS = 2**-5
_LONGEST_SECONDS = 2**-2
_FAST_LASTS_SECONDS = 60


class PollSchedule:
    def __init__(self) -> None:
        # A heap of: when to poll a run next, its id, and when the wait for it began.
        self._polls: list[tuple[float, str, float]] = []
        self._has_sooner = asyncio.Event()
        self._fast_until = 0.0

    def poll_faster(self) -> None:
        """Call it when another engine has ended a run. A lone engine has no need to poll fast."""
        self._fast_until = time.monotonic() + _FAST_LASTS_SECONDS

    def add(self, run_id: str, since: float | None, *, is_claimed_here: bool) -> None:
        """Schedules a run's next poll. `since` is when the wait began, or `None` for now.

        A run that this engine has claimed will most likely announce itself, so it is polled less.
        """
        now = time.monotonic()
        pause = _USUAL_SECONDS if is_claimed_here or now > self._fast_until else _FAST_SECONDS
        if since is None:
            since, now = now, now + pause
        else:
            pause = min(2 ** math.floor(math.log2(max(pause, (now - since) / 2))), _LONGEST_SECONDS)
        heapq.heappush(self._polls, poll := ((now // pause + 1) * pause, run_id, since))
        if self._polls[0] is poll:
            self._has_sooner.set()

    async def take(self, most: int) -> dict[str, float]:
        """Waits until some are due, and gives each with its `since`."""
        polls, due = self._polls, dict[str, float]()
        while (left := polls[0][0] - time.monotonic() if polls else None) is None or left > 0:
            self._has_sooner.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left and max(left, 0.001)):
                    await self._has_sooner.wait()
        now = time.monotonic()
        while polls and polls[0][0] <= now and len(due) < most:
            _, run_id, due[run_id] = heapq.heappop(polls)
        return due
