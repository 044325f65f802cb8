"""A flow in a file: a `ripresa.v1.Graph`, read by way of its descriptors."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct, Value
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ripresa.files import advice
from ripresa.files.documents import NONE_TAG, Values
from ripresa.files.mistakes import Mistake, ReadError
from ripresa.files.source import NUMBER, Source, is_null
from ripresa.names import is_within, place_of, short_names, word
from ripresa.text import quote
from ripresa.v1.graph_pb2 import Finding, Graph, HttpNode

_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/")
_NODE = Graph.DESCRIPTOR.fields_by_name["nodes"].message_type
# A mistake in one of these shows elsewhere too: wires name ids and cases, and nodes read variables.
_SEEN_OUTSIDE = ("id", "switch", "set")


def load_flow(flow: str | os.PathLike[str] | Mapping[str, Any]) -> Graph:
    """Reads a flow file, or a dict of the same shape. Raises `ReadError` with every mistake."""
    if isinstance(flow, Mapping):
        return FlowFile.only_one_in(Source(Values(flow, "graph"))).graph
    return FlowFile.read(Path(flow)).graph


def holds_tests(source: Source) -> bool:
    """By its fields and not by its name, so that no flow is ever passed over as a test."""
    return "cases" in _top_names(source) and not holds_flow(source)


def holds_flow(source: Source) -> bool:
    return "nodes" in _top_names(source)


def _top_names(source: Source) -> set[str]:
    roots = [root for root in source.documents if isinstance(root, MappingNode)]
    return {key.value for root in roots for key, _ in root.value if isinstance(key, ScalarNode)}


def is_sent_as_text(message: Message, field: str) -> bool:
    """A query or a form has no numbers, so there `1.10` must not become `1.1`."""
    if not isinstance(message, HttpNode):
        return False
    types = (value for name, value in message.headers.items() if name.lower() == "content-type")
    is_form = any(each.strip().lower().startswith(_FORM_TYPES) for each in types)
    return field in ("query", "form") or (field == "body" and is_form)


def _without_nones(given: dict[str, Node], descriptor: Any) -> dict[str, Node]:
    """In a dict `None` leaves a field out, unless the field takes any JSON or is a node's kind."""
    fields = descriptor.fields_by_name
    kinds = [name for name in given if descriptor is _NODE and fields[name].containing_oneof]
    return {
        name: value
        for name, value in given.items()
        if value.tag != NONE_TAG or fields[name].message_type is Value.DESCRIPTOR or kinds == [name]
    }


def _inside(data: Node, path: str) -> Node:
    """As far in as a path such as `.lines[2].sku` leads."""
    if isinstance(data, SequenceNode) and (found := re.match(r"\[([0-9]{1,9})]", path)):
        index = int(found[1])
        return _inside(data.value[index], path[found.end() :]) if index < len(data.value) else data
    if isinstance(data, MappingNode):
        parts = {f".{key.value}": item for key, item in data.value if isinstance(key, ScalarNode)}
        # A key may hold a dot, so several may fit.
        if steps := [step for step in parts if is_within(path, step)]:
            step = max(steps, key=len)
            return _inside(parts[step], path.removeprefix(step))
    return data


class FlowFile:
    def __init__(self, source: Source, root: Node) -> None:
        self.source = source
        self.graph = Graph()
        self._nodes: dict[str, Node] = {"": root}
        # By node, the mistakes that bear on no other node.
        self._damaged = Counter[str]()
        with source.gathering:
            before = source.gathering.count
            with source.gathering:
                self._message(root, self.graph, "")
            self._mistakes = source.gathering.count - before
        self._indexes = {node.id: index for index, node in enumerate(self.graph.nodes)}

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.only_one_in(Source(path))

    @classmethod
    def only_one_in(cls, source: Source) -> Self:
        if holds_tests(source):
            message = "this holds tests and no flow; give it to `ripresa test`"
        elif len(source.documents) != 1:
            message = f"a flow file holds one flow, and this has {len(source.documents)}"
        else:
            return cls(source, source.documents[0])
        raise ReadError(Mistake(str(source.path), message))

    def explain(self, finding: Finding) -> str:
        """The finding on one line, as a compiler would give it."""
        place, severity = self.source.place(self.mark_of(finding)), word(finding, "severity")
        what = ": ".join(filter(None, [place_of(finding), finding.message]))
        return f"{place}: {severity}: {what} [{word(finding, 'reason')}]"

    def mark_of(self, finding: Finding) -> Any:
        """Where the finding's field is, or else the nearest thing around it."""
        path = whole = self._path_of(finding)
        while path not in self._nodes:
            path = path[: max(path.rfind("."), path.rfind("["), 0)]
        return _inside(self._nodes[path], whole.removeprefix(path)).start_mark

    def stands_alone(self, finding: Finding) -> bool:
        """For a file with mistakes: whether a finding is more than an echo of one of them."""
        node = self._path_of(finding).partition(".")[0]
        return self._damaged.total() == self._mistakes and node not in self._damaged

    def _path_of(self, finding: Finding) -> str:
        path = finding.field
        if finding.node_id in self._indexes and not path.startswith(("nodes[", "wires[", "name")):
            return f"nodes[{self._indexes[finding.node_id]}].{path}"
        return path

    def _message(self, node: Node, message: Message, path: str) -> None:
        source, descriptor = self.source, message.DESCRIPTOR
        message.SetInParent()
        if not isinstance(node, MappingNode):
            if is_null(node):
                return
            if isinstance(node, ScalarNode):
                source.text(node)  # Says so if a no-break space has made text of it.
            name = path.rpartition(".")[2].partition("[")[0]
            raise source.problem(node, advice.for_lone_value(name, descriptor, node))

        fields, chosen = descriptor.fields_by_name, dict[object, str]()
        advise = partial(advice.for_unknown_field, descriptor, node)
        given = _without_nones(source.fields(node, fields, advise), descriptor)
        if "body" in given:
            given["body"] = given.pop("body")  # Last, as the headers say how to read it.
        for name, value in given.items():
            field, noted = fields[name], source.gathering.count
            if (other := chosen.setdefault(field.containing_oneof or name, name)) != name:
                with source.gathering:
                    raise source.problem(value, f"`{other}` and `{name}` cannot both be given")
                continue
            with source.gathering:
                self._field(value, message, field, f"{path}.{name}" if path else name)
            if source.gathering.count > noted and descriptor is _NODE and name not in _SEEN_OUTSIDE:
                self._damaged[path] += source.gathering.count - noted

    def _field(self, node: Node, message: Message, field: Any, path: str) -> None:
        self._nodes[path], target = node, getattr(message, field.name)
        if isinstance(target, Value):
            ParseDict(self.source.json(node, for_text=is_sent_as_text(message, field.name)), target)
        elif isinstance(target, Message) and not isinstance(target, Struct):
            self._message(node, target, path)
        elif is_null(node):
            if not field.message_type:
                self.source.text(node)  # Says so if its text was taken for a comment.
        elif isinstance(target, Struct):
            target.SetInParent()
            for_text = is_sent_as_text(message, field.name)
            for name, value in self._data(node, path):
                target[name] = self.source.json(value, for_text=for_text)
        elif field.message_type and field.message_type.GetOptions().map_entry:
            for name, value in self._data(node, path):
                with self.source.gathering:
                    text = self.source.text(value)
                    if not is_null(value):
                        target[name] = text
        elif field.is_repeated:
            self._list(node, target, field, path)
        else:
            setattr(message, field.name, self._scalar(node, field))

    def _data(self, node: Node, path: str) -> list[tuple[str, Node]]:
        entries = list(self.source.data(node).items())
        self._nodes.update((f"{path}.{name}", value) for name, value in entries)
        return entries

    def _list(self, node: Node, target: Any, field: Any, path: str) -> None:
        if path == "nodes" and isinstance(node, MappingNode) and "id" not in self.source.data(node):
            raise self.source.problem(node, "write `nodes` as a list: `- {id: NAME, KIND: {...}}`")
        for index, item in enumerate(self.source.items(node)):
            self._nodes[f"{path}[{index}]"] = item
            with self.source.gathering:
                if is_null(item):
                    self.source.text(item)  # Says so if its text was taken for a comment.
                    raise self.source.problem(item, "this item is empty; fill it in or remove it")
                if field.message_type:
                    self._message(item, target.add(), f"{path}[{index}]")
                else:
                    target.append(self._scalar(item, field))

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
        # To many, `20.000` is twenty thousand.
        is_number = NUMBER.fullmatch(text) and not text.endswith(".000")
        if is_number and float(text).is_integer() and abs(float(text)) < 2**31:
            return int(float(text))
        kind = "number" if field.type == field.TYPE_DOUBLE else "whole number below 2^31"
        raise self.source.problem(node, f"`{field.name}` is a {kind}, not {quote(text)}")
