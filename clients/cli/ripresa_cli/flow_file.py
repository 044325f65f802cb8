"""Reads a flow file: a `ripresa.v1.Graph` in YAML or JSON.

YAML gives only the structure. What a scalar means is decided by the field that it is in, so `no`,
`02:30` and `2030-01-31` are never turned into something that their author did not write.
"""

import json
import re
from pathlib import Path
from typing import Any

import yaml
from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import NULL_VALUE, Struct, Value

from engine_service.core.faults import quote
from engine_service.core.findings import did_you_mean
from ripresa.v1.graph_pb2 import Finding, Graph
from ripresa_cli.output import Problem

_LARGEST_FILE = 4 << 20
_DEEPEST = 30
_MOST_VALUES = 500_000

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {word: word[0] in "tT" for word in ("true", "True", "TRUE", "false", "False", "FALSE")}
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
# JSON may spell one character as two escapes, which YAML does not allow.
_ESCAPE = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")


class FlowFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.graph = Graph()
        self._marks: dict[str, yaml.Node] = {}
        self._values = 0
        self._message(self._compose(), self.graph, "")

    def place_of(self, finding: Finding) -> str:
        """`file:line:column` of the finding's field, or of the nearest thing around it."""
        path = finding.field
        if finding.node_id and not path.startswith(("nodes[", "wires[")):
            ids = [node.id for node in self.graph.nodes]
            path = f"nodes[{ids.index(finding.node_id)}].{path}" if finding.node_id in ids else ""
        while path and path not in self._marks:
            path = path[: max(path.rfind("."), path.rfind("["), 0)]
        return self._place(self._marks[path].start_mark)

    def _compose(self) -> yaml.Node:
        try:
            with self.path.open("rb") as file:
                data = file.read(_LARGEST_FILE + 1)
        except OSError as error:
            raise Problem(f"{self.path}: {error.strerror}") from None
        if len(data) > _LARGEST_FILE:
            raise Problem(f"{self.path}: a flow file may take {_LARGEST_FILE >> 20} MiB")
        if self.path.suffix.lower() == ".json":
            data = _ESCAPE.sub(_as_one_character, data)
        try:
            self._check_depth(data)
            documents = yaml.compose_all(data, yaml.CBaseLoader)
            roots = [root for root in documents if not _is_null(root)]
        except yaml.MarkedYAMLError as error:
            context = f" {error.context}" if error.context else ""
            if (mark := error.problem_mark) and _byte_at(data, mark) == b"\t":
                raise Problem(f"{self._place(mark)}: indent with spaces, not a tab") from None
            raise Problem(f"{self._place(mark)}: {error.problem}{context}") from None
        except yaml.reader.ReaderError as error:
            line = data.count(b"\n", 0, error.position) + 1
            raise Problem(f"{self.path}:{line}: not UTF-8 text: {error.reason}") from None
        if len(roots) != 1:
            raise Problem(f"{self.path}: a flow file holds one flow, and this has {len(roots)}")
        return roots[0]

    def _check_depth(self, data: bytes) -> None:
        """Before composing, which recurses in C."""
        depth = 0
        for event in yaml.parse(data, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise Problem(f"{self._place(event.start_mark)}: nested more than {_DEEPEST} deep")

    def _message(self, node: yaml.Node, message: Message, path: str) -> None:
        self._marks.setdefault(path, node)
        message.SetInParent()
        descriptor = message.DESCRIPTOR
        seen: dict[object, str] = {}
        for name, (key, value) in {} if _is_null(node) else self._entries(node).items():
            field = descriptor.fields_by_name.get(name) or descriptor.fields_by_camelcase_name.get(
                name
            )
            if field is None:
                names = list(descriptor.fields_by_name)
                hint = did_you_mean(name, names) or f"; there are: {', '.join(names) or 'none'}"
                raise self._problem(key, f"no field {quote(name)} here{hint}")
            if (other := seen.setdefault(field.containing_oneof or field, name)) != name:
                raise self._problem(key, f"`{other}` and `{name}` cannot both be given")
            self._field(value, message, field, f"{path}.{field.name}".lstrip("."))

    def _field(self, node: yaml.Node, message: Message, field: Any, path: str) -> None:
        self._marks[path] = node
        target = getattr(message, field.name)
        if isinstance(target, Value):
            self._value(node, target, path)
        elif isinstance(target, Message) and not isinstance(target, Struct):
            self._message(node, target, path)
        elif _is_null(node):
            return
        elif isinstance(target, Struct):
            self._struct(node, target, path)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            for name, (_, value) in self._entries(node).items():
                self._marks[f"{path}.{name}"] = value
                target[name] = self._text(value)
        elif field.is_repeated:
            for index, item in enumerate(self._items(node)):
                if field.message_type:
                    self._message(item, target.add(), f"{path}[{index}]")
                else:
                    target.append(self._scalar(item, field))
        else:
            setattr(message, field.name, self._scalar(node, field))

    def _scalar(self, node: yaml.Node, field: FieldDescriptor) -> Any:
        text = self._text(node)
        if field.type == field.TYPE_STRING:
            return text
        if field.enum_type:
            return self._enum(node, field.enum_type)
        if field.type == field.TYPE_BOOL:
            if (word := text.lower()) not in ("true", "yes", "on", "false", "no", "off"):
                raise self._problem(node, f"`{field.name}` is true or false, not {quote(text)}")
            return word in ("true", "yes", "on")
        if _NUMBER.fullmatch(text) and field.type == field.TYPE_DOUBLE:
            return float(text)
        if _NUMBER.fullmatch(text) and float(text).is_integer() and abs(float(text)) < 2**31:
            return int(float(text))
        kind = "number" if field.type == field.TYPE_DOUBLE else "whole number below 2^31"
        raise self._problem(node, f"`{field.name}` is a {kind}, not {quote(text)}")

    def _enum(self, node: yaml.Node, enum: EnumDescriptor) -> int:
        prefix, text = enum.values[0].name.removesuffix("UNSPECIFIED"), self._text(node)
        if value := enum.values_by_name.get(prefix + text.upper().removeprefix(prefix)):
            return int(value.number)
        words = ", ".join(each.name.removeprefix(prefix).lower() for each in list(enum.values)[1:])
        raise self._problem(node, f"{quote(text)} is not one of: {words}")

    def _struct(self, node: yaml.Node, struct: Struct, path: str, depth: int = 0) -> None:
        struct.SetInParent()
        for name, (_, value) in self._entries(node).items():
            self._marks[f"{path}.{name}"] = value
            self._value(value, struct.fields[name], f"{path}.{name}", depth + 1)

    def _value(self, node: yaml.Node, value: Value, path: str, depth: int = 0) -> None:
        if depth > _DEEPEST:
            raise self._problem(node, f"aliases nest this more than {_DEEPEST} deep")
        if isinstance(node, yaml.MappingNode):
            self._struct(node, value.struct_value, path, depth)
        elif isinstance(node, yaml.SequenceNode):
            value.list_value.SetInParent()
            for item in self._items(node):
                self._value(item, value.list_value.values.add(), path, depth + 1)
        elif _is_null(node):
            value.null_value = NULL_VALUE
        elif _is_plain(node) and node.value in _BOOLEANS:
            value.bool_value = _BOOLEANS[node.value]
        elif _is_plain(node) and _NUMBER.fullmatch(node.value):
            value.number_value = float(node.value)
        else:
            value.string_value = self._text(node)

    def _entries(self, node: yaml.Node, depth: int = 0) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode) or depth > _DEEPEST:
            raise self._problem(node, "expected names and values here, like `{name: value}`")
        self._count(node, len(node.value))
        merged, entries = dict[str, Any](), dict[str, Any]()
        for key, value in node.value:
            if isinstance(key, yaml.MappingNode):
                raise self._problem(node, 'put a template in quotes: "{{ ... }}"')
            if (name := self._text(key)) in entries:
                first = entries[name][0].start_mark.line + 1
                raise self._problem(key, f"{quote(name)} is given twice; see line {first}")
            if name == "<<" and _is_plain(key):
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._entries(source, depth + 1) | merged
            else:
                entries[name] = (key, value)
        return merged | entries

    def _items(self, node: yaml.Node) -> list[yaml.Node]:
        if not isinstance(node, yaml.SequenceNode):
            raise self._problem(node, "expected a list here")
        self._count(node, len(node.value))
        return list(node.value)

    def _text(self, node: yaml.Node) -> str:
        if isinstance(node, yaml.MappingNode):
            self._entries(node)  # Says so if this is a template without its quotes.
        if not isinstance(node, yaml.ScalarNode):
            raise self._problem(node, "expected text here; put it in quotes")
        if node.tag.startswith("!"):
            raise self._problem(node, "YAML takes a leading `!` for a tag; put the text in quotes")
        self._count(node, len(node.value) // 16)
        return str(node.value)

    def _count(self, node: yaml.Node, values: int) -> None:
        self._values += values
        if self._values > _MOST_VALUES:
            raise self._problem(node, "the flow is too large once its aliases are written out")

    def _problem(self, node: yaml.Node, message: str) -> Problem:
        return Problem(f"{self._place(node.start_mark)}: {message}")

    def _place(self, mark: Any) -> str:
        return f"{self.path}:{mark.line + 1}:{mark.column + 1}"


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _is_null(node: yaml.Node) -> bool:
    return _is_plain(node) and node.value in _NULLS and not node.tag.startswith("!")


def _as_one_character(escape: re.Match[bytes]) -> bytes:
    return json.loads(b'"%b"' % escape[1]).encode() if escape[1] else escape[0]


def _byte_at(data: bytes, mark: Any) -> bytes:
    lines = data.splitlines()
    return lines[mark.line][mark.column : mark.column + 1] if mark.line < len(lines) else b""
