"""Metrics and traces, which never hold a payload.

The classes here do nothing. `prometheus` and `otlp` have the real ones, and are imported only if
the settings ask for them.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext


class Metrics:
    is_on = False

    def call_ended(self, rpc: str, code: str, seconds: float) -> None: ...
    def effect_ended(self, kind: str, outcome: str, seconds: float) -> None: ...
    def run_ended(self, outcome: str) -> None: ...
    def run_held_up(self, reason: str) -> None: ...
    def resume_ended(self, outcome: str) -> None: ...
    def database_seen(self, *, is_up: bool) -> None: ...
    def health_seen(self, *, is_serving: bool) -> None: ...
    def memory_seen(self, used_part: float) -> None: ...
    def queue_seen(self, lag_seconds: float, in_back_off: int, in_progress: int) -> None: ...


class Span:
    def note(self, name: str, value: str) -> None:
        """Adds an attribute: a name, an id or an outcome."""

    def fail(self, kind: str) -> None:
        """Marks it as failed, for a reason or by a type of exception."""


_NO_SPAN = nullcontext(Span())


class Traces:
    is_on = False

    def span(
        self, name: str, parent: Mapping[str, str] | None = None, *, is_request: bool = False
    ) -> AbstractContextManager[Span]:
        """Under the span that these W3C headers name, or else under the one that is open."""
        return _NO_SPAN

    def headers(self) -> dict[str, str]:
        """What passes the open span on to a server."""
        return {}

    def close(self) -> None: ...
