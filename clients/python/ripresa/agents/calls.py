"""What a command's function is told, and the two exceptions that mean something to its node."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ripresa.payloads import to_json

_PROGRESS_BYTES = 4 << 10


class TryAgain(Exception):
    """Asks for another attempt under the same key, if the node's `retry` has one left."""

    def __init__(self, message: str = "", *, after: float | timedelta = 0) -> None:
        """`after` is the least pause before it, in seconds."""
        super().__init__(message)
        self.after = after if isinstance(after, timedelta) else timedelta(seconds=after)


class Refuse(Exception):
    """Fails the node, and says that nothing was done. Any other exception leaves that unknown."""


class Call:
    """One hand-out of a command. To try a function without an engine, pass it a `Call()`."""

    def __init__(
        self,
        idempotency_key: str = "",
        run_id: str = "",
        trace_parent: str = "",
        timeout: float = float("inf"),
        on_progress: Callable[[str], object] = lambda _: None,
    ) -> None:
        # The same for every repeat of this command. Do the work once for each key.
        self.idempotency_key = idempotency_key
        self.run_id = run_id
        # The W3C `traceparent` of the run's trace, or empty.
        self.trace_parent = trace_parent
        # Whether `cancelled` has been read as true. The function may then have left work undone.
        self.saw_cancel = False
        self._deadline = time.monotonic() + timeout
        self._on_progress = on_progress

    @property
    def cancelled(self) -> bool:
        """Whether to stop: the run was cancelled, the time is up, or another agent has the command.

        Once a function has seen this, what it returns does not count as a success.
        """
        self.saw_cancel = time.monotonic() >= self._deadline
        return self.saw_cancel

    def cancel(self) -> None:
        self._deadline = float("-inf")

    def progress(self, value: Any) -> None:
        """Shows a small value on the run. It never waits, and only the latest is kept."""
        text = to_json(value, "the progress")
        if (size := len(text.encode())) > _PROGRESS_BYTES:
            raise ValueError(f"the progress takes {size:,} bytes; the limit is 4 KiB")
        self._on_progress(text)
