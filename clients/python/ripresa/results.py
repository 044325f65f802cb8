"""What the engine answers, as plain Python values. Each is a view of a message, its `proto`."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal, TypeVar

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from ripresa.names import word

T = TypeVar("T")

State = Literal["running", "waiting", "succeeded", "failed", "cancelled"]
Outcome = Literal["pending", "approved", "rejected", "skipped", "withdrawn"]


class View:
    __slots__ = ("proto",)

    def __init__(self, message: Message) -> None:
        self.proto: Any = message

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self.proto == other.proto

    def __repr__(self) -> str:
        names = (name for name, each in vars(type(self)).items() if isinstance(each, _Field))
        shown = (f"{name}={value!r}" for name in names if (value := getattr(self, name)))
        return f"{type(self).__name__}({', '.join(shown)})"


class _Field(Generic[T]):
    """Converts on each use, so that a caller pays only for the fields that it reads."""

    def __init__(self, read: Callable[[Any, str], Any] = getattr) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, view: View | None, owner: type) -> T:
        return self._read(view.proto, self._name) if view else self  # type: ignore[return-value]


def _json(message: Any, name: str) -> Any:
    text = getattr(message, f"{name}_json")
    return msgspec.json.decode(text) if text else None


def _reason(message: Any, name: str) -> str | None:
    return word(message, name) if getattr(message, name) else None


def _if_set(convert: Callable[[Any], Any]) -> Callable[[Any, str], Any]:
    return lambda message, name: convert(getattr(message, name)) if message.HasField(name) else None


def _each(convert: Callable[[Any], Any]) -> Callable[[Any, str], Any]:
    return lambda message, name: [convert(item) for item in getattr(message, name)]


_time = _if_set(lambda time: time.ToDatetime(UTC))


class Failure(View):
    reason = _Field[str](word)
    node_id = _Field[str]()
    message = _Field[str]()


class Waiting(View):
    node_id = _Field[str]()
    kind = _Field[str](word)
    wake_time = _Field[datetime | None](_time)
    approval_id = _Field[str]()
    child_run_id = _Field[str]()
    attempts = _Field[int]()
    last_error = _Field[str]()


class UnreadSignals(View):
    name = _Field[str]()
    count = _Field[int]()
    first_time = _Field[datetime](_time)


class Run(View):
    id = _Field[str]()
    flow = _Field[str]()
    version = _Field[int]()
    key = _Field[str]()
    state = _Field[State](word)
    input = _Field[Any](_json)
    output = _Field[Any](_json)
    failure = _Field[Failure | None](_if_set(Failure))
    waiting = _Field[Waiting | None](_if_set(Waiting))
    unread_signals = _Field[list[UnreadSignals]](_each(UnreadSignals))
    labels = _Field[dict[str, str]](lambda message, _: dict(message.labels))
    parent_run_id = _Field[str]()
    started_by = _Field[str]()
    start_time = _Field[datetime](_time)
    end_time = _Field[datetime | None](_time)

    def __init__(self, message: Message, started: bool | None = None) -> None:
        self.proto = message
        # From `run` alone. False if the key or the request id belonged to this run already, so
        # that the call's input was not used.
        self.started = started

    def __repr__(self) -> str:
        shown = super().__repr__()
        return f"{shown[:-1]}, started=False)" if self.started is False else shown

    def result(self) -> Any:
        """The output. Raises `RunFailed` unless the run has succeeded."""
        from ripresa.errors import RunFailed

        if self.state != "succeeded":
            raise RunFailed(self)
        return self.output


class Step(View):
    position = _Field[int]()
    node_id = _Field[str]()
    kind = _Field[str]()
    port = _Field[str]()
    reason = _Field[str | None](_reason)
    message = _Field[str]()
    output = _Field[Any](_json)
    durable = _Field[bool]()
    approval_id = _Field[str]()
    child_run_id = _Field[str]()
    start_time = _Field[datetime](_time)
    elapsed = _Field[timedelta | None](_if_set(lambda length: length.ToTimedelta()))


class Change(View):
    run = _Field[Run](_if_set(Run))
    steps = _Field[list[Step]](_each(Step))


class Vote(View):
    member = _Field[str]()
    via = _Field[str]()
    decision = _Field[Literal["approve", "reject"]](word)
    comment = _Field[str]()
    form = _Field[Any](_json)
    time = _Field[datetime](_time)


class Approval(View):
    id = _Field[str]()
    run_id = _Field[str]()
    flow = _Field[str]()
    title = _Field[str]()
    description = _Field[str]()
    form = _Field[Any](_json)
    quorum = _Field[int]()
    eligible = _Field[list[str]](_each(str))
    outcome = _Field[Outcome](word)
    timed_out = _Field[bool]()
    decisions = _Field[list[Vote]](_each(Vote))
    requested_by = _Field[str]()
    request_time = _Field[datetime](_time)
    deadline_time = _Field[datetime](_time)


class Finding(View):
    reason = _Field[str](word)
    severity = _Field[Literal["error", "warning"]](word)
    node_id = _Field[str]()
    field = _Field[str]()
    message = _Field[str]()
    chain = _Field[list[str]](_each(str))


class Flow(View):
    name = _Field[str]()
    version = _Field[int]()
    graph = _Field[dict[str, Any] | None](
        _if_set(lambda graph: MessageToDict(graph, preserving_proto_field_name=True))
    )
    saved_by = _Field[str]()
    save_time = _Field[datetime](_time)


class Refusal(View):
    flow = _Field[str]()
    reason = _Field[str](word)
    message = _Field[str]()


class Fired(View):
    runs = _Field[list[Run]](_each(Run))
    refusals = _Field[list[Refusal]](_each(Refusal))
