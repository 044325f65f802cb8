"""Metrics and traces. Each is a class that does nothing here, and a real one that is loaded only
when it is asked for. Neither ever holds a payload."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

# Takes an attribute for the span: a name, an id or an outcome.
Note = Callable[[str, str], object]

_NO_SPAN = nullcontext[Note](lambda _name, _value: None)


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


class Traces:
    def span(self, name: str, parent: str = "") -> AbstractContextManager[Note]:
        """Under the W3C `traceparent` given, or else under the span that is open."""
        return _NO_SPAN

    def headers(self) -> dict[str, str]:
        """What passes the open span on to a server."""
        return {}

    def close(self) -> None: ...
