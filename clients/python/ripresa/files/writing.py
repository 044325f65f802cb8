"""Writes a graph as a flow file that reads back as the same graph."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import yaml
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import ListValue, Struct, Value
from yaml import Event

from ripresa.files import typography
from ripresa.files.documents import FLOAT_TAG
from ripresa.files.flow import is_sent_as_text
from ripresa.files.source import is_spelt_simply
from ripresa.names import word
from ripresa.v1.graph_pb2 import Graph, Position, Wire

# Wide enough to take in what any YAML tool would read as something other than text.
_NEEDS_QUOTES = re.compile(
    r"|~|null|true|false|yes|no|on|off|y|n|<<|=|[-+]?\.(inf|nan)|[-+.\d][-+.:_\da-fotxz ]*"
    r"|.*\{\{.*",
    re.IGNORECASE | re.DOTALL,
)
_DURATION = re.compile(r"[1-9]\d*d")


def dump_flow(graph: Graph) -> str:
    """The same graph always gives the same text, with one field to a line, so it diffs well."""
    return _dump(_message(graph))


def dump_values(values: dict[str, Any]) -> str:
    """JSON values, such as a flow test, as YAML that reads back as the same values."""
    return _dump(_value(values))


def _dump(content: Iterator[Event]) -> str:
    start, end = yaml.DocumentStartEvent(explicit=False), yaml.DocumentEndEvent(explicit=False)
    events = [yaml.StreamStartEvent(), start, *content, end, yaml.StreamEndEvent()]
    return str(yaml.emit(events, Dumper=yaml.CBaseDumper, allow_unicode=True, width=-1))


def _message(message: Message) -> Iterator[Event]:
    entries = ((field.name, _field(message, field, value)) for field, value in message.ListFields())
    return _mapping(entries, on_one_line=isinstance(message, Wire | Position))


def _field(message: Message, field: Any, value: Any) -> Iterator[Event]:
    if field.enum_type:
        return _plain(word(message, field.name))
    if field.message_type and field.message_type.GetOptions().map_entry:
        return _mapping((name, _value(value[name])) for name in sorted(value))
    if field.is_repeated:
        return _sequence(map(_value, value))
    return _value(value, is_sent_as_text(message, field.name))


def _value(value: Any, for_text: bool = False) -> Iterator[Event]:
    match value:
        case str():
            return _text(value)
        case None:
            return _plain("null")
        case dict():
            return _mapping((name, _value(each)) for name, each in value.items())
        case list():
            return _sequence(map(_value, value))
        case bool():
            return _plain("true" if value else "false")
        case int() | float():
            text = repr(value) if repr(value) == "-0.0" else repr(value).removesuffix(".0")
            return _plain(text, FLOAT_TAG if for_text and not is_spelt_simply(text) else None)
        case Value():
            kind = value.WhichOneof("kind") or "null_value"
            return (
                _plain("null") if kind == "null_value" else _value(getattr(value, kind), for_text)
            )
        case Struct(fields=fields):
            return _mapping((name, _value(fields[name], for_text)) for name in sorted(fields))
        case ListValue():
            return _sequence(_value(item, for_text) for item in value.values)
    return _message(value)


def _text(text: str) -> Iterator[Event]:
    """The emitter adds the quotes that YAML's syntax needs, and these are for its meaning."""
    is_unclear = _NEEDS_QUOTES.fullmatch(text) and not _DURATION.fullmatch(text)
    style = "|" if "\n" in text else '"' if is_unclear or typography.misread(text) else None
    if re.search("[\x85\u2028\u2029]", text):
        style = '"'  # Written bare, they would be read as line breaks.
    yield yaml.ScalarEvent(None, None, (True, True), text, style=style)


def _plain(text: str, tag: str | None = None) -> Iterator[Event]:
    yield yaml.ScalarEvent(None, tag, (not tag, False), text)


def _mapping(
    entries: Iterable[tuple[str, Iterator[Event]]], *, on_one_line: bool = False
) -> Iterator[Event]:
    yield yaml.MappingStartEvent(None, None, True, flow_style=on_one_line)
    for name, value in entries:
        yield from _text(name)
        yield from value
    yield yaml.MappingEndEvent()


def _sequence(items: Iterable[Iterator[Event]]) -> Iterator[Event]:
    yield yaml.SequenceStartEvent(None, None, True, flow_style=False)
    for item in items:
        yield from item
    yield yaml.SequenceEndEvent()
