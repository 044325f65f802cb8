"""Plain values on their way to the engine."""

import json
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format

from ripresa.names import long_name
from ripresa.v1.graph_pb2 import Graph

GraphLike = Graph | Mapping[str, Any]

# The standard library's, because it refuses NaN where faster encoders silently write null.
to_json = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode


def to_graph(graph: GraphLike) -> Graph:
    """A mapping has the shape of a flow file, with its short enum values and bare numbers."""
    if isinstance(graph, Graph):
        return graph
    try:
        return json_format.ParseDict(_spelt_out(graph, Graph.DESCRIPTOR), Graph())
    except json_format.ParseError as error:
        raise ValueError(str(error)) from None


def _spelt_out(message: Any, descriptor: Any) -> Any:
    if not isinstance(message, Mapping) or descriptor.file.package != "ripresa.v1":
        return message
    fields = {**descriptor.fields_by_camelcase_name, **descriptor.fields_by_name}
    return {
        name: _field(value, fields[name]) if name in fields else value
        for name, value in message.items()
    }


def _field(value: Any, field: Any) -> Any:
    if field.is_repeated and isinstance(value, list | tuple):
        return [_field(item, field) for item in value]
    if field.message_type:
        return _spelt_out(value, field.message_type)
    if field.enum_type and isinstance(value, str):
        return long_name(field.enum_type, value)
    return (
        to_json(value)
        if field.type == field.TYPE_STRING and isinstance(value, int | float)
        else value
    )
