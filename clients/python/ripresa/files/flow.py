"""A flow in a file: a `ripresa.v1.Graph`, read by way of its descriptors."""

from pathlib import Path
from typing import Any, Self

from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct, Value
from yaml import Node

from ripresa.files.mistakes import Mistake, ReadError
from ripresa.files.source import NUMBER, Source, is_null
from ripresa.names import place_of, short_names, word
from ripresa.text import quote
from ripresa.v1.graph_pb2 import Finding, Graph


class FlowFile:
    def __init__(self, source: Source, root: Node) -> None:
        self.source = source
        self.graph = Graph()
        self._nodes: dict[str, Node] = {"": root}
        self._message(root, self.graph, "")
        self._indexes = {node.id: index for index, node in enumerate(self.graph.nodes)}

    @classmethod
    def read(cls, path: Path) -> Self:
        source = Source(path)
        if len(source.documents) != 1:
            message = f"a flow file holds one flow, and this has {len(source.documents)}"
            raise ReadError(Mistake(str(path), message))
        return cls(source, source.documents[0])

    def explain(self, finding: Finding) -> str:
        """The finding on one line, as a compiler would give it."""
        place, severity = self.source.place(self.mark_of(finding)), word(finding, "severity")
        what = f"{place_of(finding)}: {finding.message} [{word(finding, 'reason')}]"
        return f"{place}: {severity}: {what}"

    def mark_of(self, finding: Finding) -> Any:
        """Where the finding's field is, or else the nearest thing around it."""
        path = finding.field
        if finding.node_id in self._indexes and not path.startswith(("nodes[", "wires[", "name")):
            path = f"nodes[{self._indexes[finding.node_id]}].{path}"
        while path not in self._nodes:
            path = path[: max(path.rfind("."), path.rfind("["), 0)]
        return self._nodes[path].start_mark

    def _message(self, node: Node, message: Message, path: str) -> None:
        message.SetInParent()
        fields, chosen = message.DESCRIPTOR.fields_by_name, dict[object, str]()
        for name, value in self.source.fields(node, fields).items():
            if (other := chosen.setdefault(fields[name].containing_oneof or name, name)) != name:
                raise self.source.problem(value, f"`{other}` and `{name}` cannot both be given")
            self._field(value, message, fields[name], f"{path}.{name}".lstrip("."))

    def _field(self, node: Node, message: Message, field: Any, path: str) -> None:
        self._nodes[path], target = node, getattr(message, field.name)
        if isinstance(target, Value):
            ParseDict(self.source.json(node), target)
        elif isinstance(target, Message) and not isinstance(target, Struct):
            self._message(node, target, path)
        elif is_null(node):
            return
        elif isinstance(target, Struct) or (
            field.message_type and field.message_type.GetOptions().map_entry
        ):
            self._map(node, target, path)
        elif field.is_repeated:
            for index, item in enumerate(self.source.items(node)):
                self._nodes[f"{path}[{index}]"] = item
                if field.message_type:
                    self._message(item, target.add(), f"{path}[{index}]")
                else:
                    target.append(self._scalar(item, field))
        else:
            setattr(message, field.name, self._scalar(node, field))

    def _map(self, node: Node, target: Any, path: str) -> None:
        is_struct = isinstance(target, Struct)
        if is_struct:
            target.SetInParent()
        for name, (_, value) in self.source.entries(node).items():
            self._nodes[f"{path}.{name}"] = value
            target[name] = self.source.json(value) if is_struct else self.source.text(value)

    def _scalar(self, node: Node, field: Any) -> object:
        if field.enum_type:
            prefix, numbers = short_names(field.enum_type)
            return numbers[self.source.choice(node, numbers, prefix)]
        if field.type == field.TYPE_BOOL:
            return self.source.flag(node)
        text = self.source.text(node)
        if field.type == field.TYPE_STRING:
            return text
        if NUMBER.fullmatch(text) and field.type == field.TYPE_DOUBLE:
            return float(text)
        if NUMBER.fullmatch(text) and float(text).is_integer() and abs(float(text)) < 2**31:
            return int(float(text))
        kind = "number" if field.type == field.TYPE_DOUBLE else "whole number below 2^31"
        raise self.source.problem(node, f"`{field.name}` is a {kind}, not {quote(text)}")
