"""The part of a trigger that says which events start a run, and which signal one."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from engine_service.core.events import Event, Match, SignalTarget
from engine_service.core.expressions import Scope
from engine_service.core.faults import quote
from engine_service.core.nodes.fields import Field, Fields, bare_scope
from engine_service.core.values import read_name
from ripresa.v1.graph_pb2 import SignalRoute, TriggerNode
from ripresa.v1.reason_pb2 import Reason

_MOST_SIGNALS = 20


class _Route(NamedTuple):
    event: str
    when: Field | None
    key: Callable[[Scope], str]
    name: Callable[[Scope], str]


class Routes:
    def __init__(self, spec: TriggerNode, fields: Fields) -> None:
        self._event, first_read = spec.event, len(fields.reads)
        self._when = fields.condition("when", spec.when) if spec.when else None
        if spec.when and not spec.HasField("event"):
            fields.error("when", Reason.REASON_FIELD_CONFLICT, "it only goes with `event`")
        fields.count("signals", len(spec.signals), _MOST_SIGNALS, least=0)
        self._signals = [
            _read_route(route, f"signals[{index}]", fields)
            for index, route in enumerate(spec.signals[:_MOST_SIGNALS])
        ]
        if spec.signals and not spec.key:
            message = "a signal finds its run by key, so the trigger needs a `key`"
            fields.error("signals", Reason.REASON_FIELD_MISSING, message)
        check_reads(fields, first_read)
        # These read events of every type, of which the `input_schema` describes only some.
        del fields.reads[first_read:]
        self.signal_events = sorted({route.event for route in self._signals})

    def match(self, event: Event) -> Match:
        scope = scope_of(event)
        starts = event.name == self._event and (not self._when or self._when.holds(scope))
        signals = (
            SignalTarget(route.key(scope), route.name(scope))
            for route in self._signals
            if route.event == event.name and (not route.when or route.when.holds(scope))
        )
        return Match(starts, list(dict.fromkeys(signals)))


def scope_of(event: Event) -> Scope:
    """What a trigger's expressions see. A type or an id that the sender left out is missing."""
    scope = bare_scope(event.payload)
    scope.event = {key: text for key, text in (("type", event.type), ("id", event.id)) if text}
    return scope


def _read_route(route: SignalRoute, place: str, fields: Fields) -> _Route:
    if fields.require(f"{place}.event", route.event):
        with fields.checking(f"{place}.event"):
            read_name(route.event)
    return _Route(
        route.event,
        fields.condition(f"{place}.when", route.when) if route.when else None,
        fields.name(f"{place}.key", route.key),
        fields.name(f"{place}.name", route.name),
    )


def warn_of_unread_signals(trigger: Fields, nodes: Iterable[Fields]) -> None:
    """A name that is computed could be any, so then nothing is said."""
    awaited = {each.names.get("signal.name") for each in nodes if each.kind == "signal"}
    for field, name in trigger.names.items():
        if field.endswith("].name") and awaited.isdisjoint((name, None)):
            message = f"no `signal` node waits for {quote(name)}"
            trigger.warning(field.removeprefix("trigger."), Reason.REASON_NEVER_APPLIES, message)


def check_reads(fields: Fields, first: int) -> None:
    """There is no run yet. Of the reads from `first` on, leaves only those of `input`."""
    reads, mistakes = fields.reads[first:], {}
    for read in reads:
        name, key = read.reference[:2]
        if name == "event" and key not in (None, "type", "id"):
            mistakes[read.field] = "`event` has only `type` and `id`; the payload is `input`"
        elif name not in ("input", "event"):
            mistakes[read.field] = "it can read only `input` and `event`"
    for field, message in mistakes.items():
        fields.error(field.removeprefix("trigger."), Reason.REASON_REFERENCE_UNKNOWN, message)
    fields.reads[first:] = [read for read in reads if read.reference.name == "input"]
