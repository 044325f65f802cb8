"""The database's time, without asking for it each time."""

import time
from collections import deque
from datetime import UTC, datetime


class Clock:
    """Every engine and worker goes by the database's clock, whatever its own machine says."""

    def __init__(self, reading: datetime) -> None:
        self._offsets: deque[float] = deque(maxlen=8)
        self.observe(reading)

    def observe(self, reading: datetime) -> None:
        # A reading is old by the time it arrives, so the highest recent offset is the truest.
        # The result is never ahead of the database, and no wait ends early.
        self._offsets.append(reading.timestamp() - time.monotonic())
        self._offset = max(self._offsets)

    def now(self) -> datetime:
        return datetime.fromtimestamp(time.monotonic() + self._offset, UTC)
