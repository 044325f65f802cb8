"""A file of flow tests: graphs, and cases to walk them with."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TypeVar

from yaml import MappingNode, Node, ScalarNode

from engine_service.core.events import Event, SignalTarget, text_at
from engine_service.core.faults import Fault
from engine_service.core.limits import MOST_WAIT
from engine_service.core.mocks import GRPC_ERRORS
from engine_service.core.recording import FIELDS
from engine_service.core.simulation import START
from engine_service.core.times import ZERO, check_duration, read_duration, read_time
from engine_service.core.values import Json, encode
from ripresa.files.flow import FlowFile, holds_flow
from ripresa.files.mistakes import Mistake, ReadError
from ripresa.files.source import Source, is_null
from ripresa.names import short_names
from ripresa.text import did_you_mean, quote
from ripresa.v1.approval_service_pb2 import Decision
from ripresa.v1.engine_service_pb2 import Mock
from ripresa.v1.graph_pb2 import TriggerNode
from ripresa.v1.reason_pb2 import Reason

T = TypeVar("T")

_REASONS = short_names(Reason.DESCRIPTOR)[1]
_DECISIONS = short_names(Decision.DESCRIPTOR)[1]
_CODES = [code.lower() for code in GRPC_ERRORS]
_STATES = ("succeeded", "failed", "cancelled")
# What can be expected with no run.
ABOUT_THE_EVENT = {"started", "signals"}
_ATTEMPT = ("output", "error", "code", "timeout")
_OUTCOMES = (*_ATTEMPT, "decision", "attempts")
_MOCKED_KINDS = (*FIELDS, "approval", "signal")


@dataclass
class Case:
    name: str
    place: str
    input: Json
    # If the input is an event's payload. Otherwise the run is started as by `Run`.
    event: Event | None
    start_time: datetime
    labels: dict[str, str]
    mocks: dict[str, list[Mock]]
    # The node at which the run is cancelled, if any.
    cancel_at: str
    expect: dict[str, Any]


@dataclass
class Suite:
    # The first is under test.
    flows: list[FlowFile]
    cases: list[Case]


def read_suites(path: Path) -> Iterator[Suite]:
    """A flow's file has none."""
    if holds_flow(source := Source(path)):
        return
    if not source.documents:
        raise ReadError(Mistake(str(path), "it holds no tests"))
    for document in source.documents:
        fields = source.fields(document, ("flows", "cases"))
        parts = {
            name: source.items(fields[name]) if name in fields else []
            for name in ("flows", "cases")
        }
        if not all(parts.values()):
            raise source.problem(document, "a test needs `flows` and `cases`")
        flows = [_read_flow(source, node) for node in parts["flows"]]
        reader, cases = _CaseReader(source, flows), []
        with source.gathering:
            for number, node in enumerate(parts["cases"], 1):
                with source.gathering:
                    cases.append(reader.case(node, number))
        yield Suite(flows, cases)


def _read_flow(source: Source, node: Node) -> FlowFile:
    if not isinstance(node, ScalarNode):
        return FlowFile(source, node)
    name = source.text(node)
    if not (path := source.path.parent / name).is_file():
        raise source.problem(node, f"no file {quote(name)}; a path is relative to the test file")
    return FlowFile.read(path)


def _read_after(text: str) -> timedelta:
    return check_duration(read_duration(text), ZERO, MOST_WAIT)


class _CaseReader:
    def __init__(self, source: Source, flows: list[FlowFile]) -> None:
        self._source = source
        own = flows[0].graph.nodes
        self._own_ids = [node.id for node in own]
        # A sub-flow's undos go by the node that called it.
        self._with_undo = [
            each.id for each in own if each.HasField("undo") or each.HasField("subflow")
        ]
        triggers = (node.trigger for node in own if node.HasField("trigger"))
        self._trigger = next(triggers, TriggerNode())
        # The kind of each node and of each undo, by the name that it has in a case.
        self._kinds: dict[str, str | None] = {}
        for file in flows:
            for node in file.graph.nodes:
                name = node.id if file is flows[0] else f"{file.graph.name}.{node.id}"
                self._kinds[name] = node.WhichOneof("kind")
                if node.HasField("undo"):
                    self._kinds[f"{name}.undo"] = node.undo.WhichOneof("kind")

    def case(self, node: Node, number: int) -> Case:
        source = self._source
        fields = source.fields(
            node, ("name", "input", "event", "start_time", "labels", "mocks", "cancel_at", "expect")
        )
        expect = self._expectations(fields["expect"]) if "expect" in fields else {}
        cancel_at = ""
        if "cancel_at" in fields:
            cancel_at = self._node(fields["cancel_at"], self._own_ids, "in the flow under test")
        about_the_run = expect.keys() - ABOUT_THE_EVENT
        state = "cancelled" if cancel_at else "succeeded"
        input = source.json(fields["input"]) if "input" in fields else {}
        if "event" not in fields and expect.keys() & ABOUT_THE_EVENT:
            raise source.problem(node, "to expect `started` or `signals`, give the case an `event`")
        return Case(
            source.text(fields["name"]) if "name" in fields else f"case {number}",
            source.place(node.start_mark),
            input,
            self._event(fields["event"], input) if "event" in fields else None,
            self._parsed(fields["start_time"], read_time) if "start_time" in fields else START,
            self._labels(fields["labels"]) if "labels" in fields else {},
            self._mocks(fields["mocks"]) if "mocks" in fields else {},
            cancel_at,
            # Requests alone would pass a run that fails just after sending them.
            {"state": state, **expect} if not expect or about_the_run == {"requests"} else expect,
        )

    def _labels(self, node: Node) -> dict[str, str]:
        entries = self._source.entries(node)
        return {name: self._source.text(value) for name, (_, value) in entries.items()}

    def _event(self, node: Node, payload: Json) -> Event:
        source, trigger = self._source, self._trigger
        fields = source.fields(node, ("name", "type", "id"))
        given = {name: source.text(value) for name, value in fields.items()}
        known = sorted({trigger.event, *(route.event for route in trigger.signals)} - {""})
        if not known:
            raise source.problem(node, "the flow's trigger listens for no event")
        name = (
            source.choice(fields["name"], known) if "name" in fields else trigger.event or known[0]
        )
        return Event(
            name, payload, given.get("type", text_at(payload, "type")), given.get("id", "")
        )

    def _signal(self, node: Node) -> SignalTarget:
        if len(fields := self._source.fields(node, SignalTarget._fields)) < 2:
            raise self._source.problem(node, "a signal has a `key` and a `name`")
        return SignalTarget(*(self._source.text(fields[name]) for name in SignalTarget._fields))

    def _mocks(self, node: Node) -> dict[str, list[Mock]]:
        for name, (key, _) in self._source.entries(node).items():
            if (kind := self._kinds.get(name)) and kind not in _MOCKED_KINDS:
                raise self._source.problem(key, f"`{kind}` nodes take no mock")
        return {
            name: [self._mock(item) for item in self._source.items(value)]
            for name, value in self._by_node(node, self._kinds, "to mock").items()
        }

    def _by_node(self, node: Node, names: Collection[str], what: str) -> dict[str, Node]:
        entries = self._source.entries(node)
        return {self._node(key, names, what): value for key, value in entries.values()}

    def _node(self, node: Node, names: Collection[str], what: str) -> str:
        if (name := self._source.text(node)) not in names:
            hint = did_you_mean(name, names)
            raise self._source.problem(node, f"no node {quote(name)} {what}{hint}")
        return name

    def _mock(self, node: Node, outcomes: tuple[str, ...] = _OUTCOMES) -> Mock:
        source, mock = self._source, Mock()
        fields = source.fields(node, (*outcomes, "form", "after"))
        if len(fields.keys() & outcomes) != 1:
            raise source.problem(node, f"a mock has exactly one of: {', '.join(outcomes)}")
        for name, value in fields.items():
            match name:
                case "output" | "form":
                    setattr(mock, f"{name}_json", encode(source.json(value)).decode())
                case "after" if "timeout" in fields:
                    raise source.problem(
                        value, "a mock that times out never answers, so it has no `after`"
                    )
                case "after" if "attempts" in fields:
                    raise source.problem(value, "give `after` to each of the `attempts` instead")
                case "after":
                    mock.after.FromTimedelta(self._parsed(value, _read_after))
                case "error":
                    mock.error = Reason.ValueType(_REASONS[self._reason(value)])
                case "code":
                    mock.code = source.choice(value, _CODES).upper()
                case "attempts":
                    mock.attempts.extend(self._mock(each, _ATTEMPT) for each in source.items(value))
                    if not mock.attempts:
                        raise source.problem(value, "list what each attempt gets")
                case "decision":
                    word = source.choice(value, _DECISIONS, "DECISION_")
                    mock.decision = Decision.ValueType(_DECISIONS[word])
                case _ if source.flag(value):
                    mock.timeout = True
                case _:
                    raise source.problem(value, "`timeout` can only be true")
        return mock

    def _expectations(self, node: Node) -> dict[str, Any]:
        source = self._source
        readers: dict[str, Callable[[Node], Any]] = {
            "state": lambda value: source.choice(value, _STATES, "RUN_STATE_"),
            "reason": self._reason,
            "output": source.json,
            "key": source.text,
            "started": source.flag,
            "signals": lambda value: list(map(self._signal, source.items(value))),
            "visits": lambda value: list(map(source.text, source.items(value))),
            "undos": lambda value: [
                self._node(each, self._with_undo, "that has an `undo`")
                for each in source.items(value)
            ],
            "elapsed": lambda value: self._parsed(value, read_duration),
            "requests": self._requests,
            "findings": lambda value: list(map(self._reason, source.items(value))),
        }
        return {name: readers[name](value) for name, value in source.fields(node, readers).items()}

    def _requests(self, node: Node) -> dict[str, list[dict[str, Json]]]:
        fields = {name: FIELDS[kind] for name, kind in self._kinds.items() if kind in FIELDS}
        return {
            name: [self._request(each, fields[name]) for each in self._source.items(value)]
            for name, value in self._by_node(node, fields, "that sends a request").items()
        }

    def _request(self, node: Node, names: tuple[str, ...]) -> dict[str, Json]:
        source, request = self._source, dict[str, Json]()
        for name, value in source.fields(node, (*names, "attempts")).items():
            match name:
                case "headers":
                    headers = source.data(value).items()
                    request[name] = {key.lower(): self._as_sent(each) for key, each in headers}
                case "query" | "form":
                    pairs = source.data(value).items()
                    request[name] = {key: self._as_sent(each) for key, each in pairs}
                case "to" | "emails" if not is_null(value):
                    request[name] = list(map(source.text, source.items(value)))
                case "method":
                    request[name] = source.text(value).upper()
                case _:
                    request[name] = source.json(value)
        return request

    def _as_sent(self, node: Node) -> Json:
        """These travel as text, so `page: 2` means "2". A mapping stands for a file."""
        if isinstance(node, MappingNode):
            return self._source.json(node)
        values = [
            self._source.text(each) if isinstance(each, ScalarNode) else self._source.json(each)
            for each in self._source.items(node)
        ]
        return values if len(values) > 1 else next(iter(values), None)

    def _reason(self, node: Node) -> str:
        return self._source.choice(node, _REASONS, "REASON_")

    def _parsed(self, node: Node, parse: Callable[[str], T]) -> T:
        try:
            return parse(self._source.text(node))
        except Fault as fault:
            raise self._source.problem(node, fault.message) from None
