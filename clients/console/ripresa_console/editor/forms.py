"""The editor's forms, read from `graph.proto`. `static/editor/types.js` describes the result."""

import re
from typing import Any

from ripresa.comments import read_comments
from ripresa.kinds import KINDS
from ripresa.names import short_names
from ripresa.v1.graph_pb2 import Graph, Node, offers

Words = dict[str, dict[str, str]]

# A field's comment says which of these it is, as `Graph` explains. The first one named counts.
_SYNTAX = re.compile("expression|template|duration|schema", re.IGNORECASE)
# And what holds if it is left out, where that is a number or in backticks.
_DEFAULT = re.compile(r"Default (?:`(.+?)`|(\d+)\.)|(?:`(\w+)`|(\d+)) \(the default\)")
# An enum says so at its unspecified value.
_SAME_AS = re.compile(r"[Tt]he same as (\w+)")
# For those who do not speak cron, with their keys in the catalogue.
_SCHEDULES = {
    "0 * * * *": "hourly",
    "0 3 * * *": "nightly",
    "30 8 * * MON-FRI": "on_weekdays",
    "0 9 1 * *": "monthly",
}
# These have controls of their own.
_NOT_IN_FORMS = {"Graph.nodes", "Graph.wires", "Node.position"}
_KIND_FIELDS = Node.DESCRIPTOR.oneofs_by_name["kind"].fields


def forms(words: Words) -> dict[str, Any]:
    kinds = [
        _field(field, "", words)
        | {"label": kind_name(field.name, words), "mock": mock_style(field.name)}
        | {"family": kind.family, "ports": kind.ports, "bodyPort": kind.body_port}
        for field, kind in zip(_KIND_FIELDS, KINDS.values(), strict=True)
    ]
    own = [field for field in Node.DESCRIPTOR.fields if not field.containing_oneof]
    return {
        "graph": _fields(Graph.DESCRIPTOR.fields, "", words),
        "node": _fields(own, "", words),
        "kinds": kinds,
    }


def kind_name(kind: str, words: Words) -> str:
    return words["node_kind"].get(kind) or _plain(kind)


def label_of(within: str, name: str, words: Words) -> str:
    """A field that the catalogue does not know goes by its own name."""
    labels = words["node_field"]
    return labels.get(f"{within}_{name}") or labels.get(name) or _plain(name)


def mock_style(kind: str) -> str:
    """What a trial needs at such a node: a `decision`, a `reply`, an `output`, or nothing."""
    declared = KINDS[kind]
    if "approved" in declared.ports:
        return "decision"
    if "status" in declared.keys:
        return "reply"
    return "output" if declared.family == "effect" or declared.holds_anything else ""


def _plain(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _fields(fields: Any, within: str, words: Words) -> list[dict[str, Any]]:
    return [
        _field(field, within, words)
        for field in fields
        if f"{field.containing_type.name}.{field.name}" not in _NOT_IN_FORMS
    ]


def _field(field: Any, within: str, words: Words) -> dict[str, Any]:
    help = read_comments().get(field.full_name, "")
    syntax, type, oneof = _SYNTAX.search(help), _type_of(field), field.containing_oneof
    described = {
        "name": field.name,
        "label": label_of(within, field.name, words),
        "help": help,
        "type": type,
        "isList": field.is_repeated and type != "map",
        "syntax": syntax[0].lower() if syntax else "",
        "default": default[default.lastindex or 0] if (default := _DEFAULT.search(help)) else "",
        "offers": field.GetOptions().Extensions[offers],
    }
    if field.full_name == "ripresa.v1.TriggerNode.cron":
        described["examples"] = [(cron, words["editor"][key]) for cron, key in _SCHEDULES.items()]
    # To protobuf, an `optional` field is a oneof with one member.
    if oneof and len(oneof.fields) > 1:
        described["choice"] = label_of(within, oneof.name, words)
    if field.name in KINDS and type == "message":
        described["label"] = kind_name(field.name, words)
    if type == "message":
        described["fields"] = _fields(field.message_type.fields, field.name, words)
    if type == "enum":
        prefix, numbers = short_names(field.enum_type)
        described["options"] = [(prefix + name.upper(), name) for name in numbers]
        unset = read_comments().get(f"{field.enum_type.full_name}.{prefix}UNSPECIFIED", "")
        described["default"] = same[1] if (same := _SAME_AS.search(unset)) else ""
    return described


def _type_of(field: Any) -> str:
    if message := field.message_type:
        if message.GetOptions().map_entry:
            return "map"
        return {"Struct": "object", "Value": "value"}.get(message.name, "message")
    types = {field.TYPE_STRING: "text", field.TYPE_BOOL: "flag", field.TYPE_ENUM: "enum"}
    return types.get(field.type, "number")
