"""Turns a file, or Python values, into YAML's tree of nodes. No scalar is given a meaning yet."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ripresa.files import typography
from ripresa.files.mistakes import Mistake, ReadError
from ripresa.files.text import as_text, read_text
from ripresa.payloads import simpler, to_text

DEEPEST = 30
FLOAT_TAG = "tag:yaml.org,2002:float"
NONE_TAG = "python:null"

_TOO_DEEP = f"nested more than {DEEPEST} deep"
_LARGEST_FILE = 4 << 20
# Where YAML's parser counts a new line.
_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
# JSON spells some characters as two escapes, and leaves others bare. YAML allows neither.
_ONLY_IN_JSON = re.compile(
    r"\\\\|(\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w)|([\x7f-\x9f\u2028\u2029\ufffe\uffff])"
)


class Mark(NamedTuple):
    """A place in a file, counted from 0."""

    line: int
    column: int


class _TooDeep(Exception):
    pass


class _Loader(yaml.CBaseLoader):
    """The parser calls these hooks for each node."""

    _depth = 0

    def descend_resolver(self, current_node: Any, current_index: Any) -> None:
        self._depth += 1
        if self._depth > DEEPEST + 1:  # The parser recurses in C, where nothing else would stop it.
            raise _TooDeep(current_node.start_mark)

    def ascend_resolver(self) -> None:
        self._depth -= 1

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        """So a node has a tag only if one was written."""
        return ""


class File:
    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """With `data`, the path only names the file, and nothing is read from the disk."""
        self.name = str(path)
        text = (
            read_text(path, _LARGEST_FILE) if data is None else as_text(data, path, _LARGEST_FILE)
        )
        if path.suffix.lower() == ".json":
            text = _ONLY_IN_JSON.sub(_as_in_yaml, text)
        self._lines = _LINE_BREAK.split(text)
        try:
            self.documents: list[Node] = list(yaml.compose_all(text, _Loader))
        except _TooDeep as error:
            raise ReadError(self.mistake(error.args[0], _TOO_DEEP)) from None
        except yaml.MarkedYAMLError as error:
            line, column, message = typography.explain(error, self._lines)
            raise ReadError(self.mistake(Mark(line, column), message)) from None
        except yaml.reader.ReaderError as error:
            before = _LINE_BREAK.split(text.encode()[: error.position].decode(errors="ignore"))
            message = f"remove the control character U+{error.character:04X}"
            raise ReadError(self.mistake(Mark(len(before) - 1, len(before[-1])), message)) from None

    def place(self, mark: Any) -> str:
        return f"{self.name}:{mark.line + 1}:{mark.column + 1}"

    def excerpt(self, mark: Any) -> list[str]:
        """The line of a mark, and under it a pointer to the column."""
        start = max(mark.column - 60, 0)
        shown = re.sub(r"\s", " ", self.after(Mark(mark.line, start)))
        return [shown, " " * (mark.column - start) + "^"] if shown.isprintable() and shown else []

    def after(self, mark: Any) -> str:
        """What follows a mark on its line, as far as anyone needs to look."""
        line = self._lines[mark.line] if mark.line < len(self._lines) else ""
        return line[mark.column : mark.column + 120]

    def mistake(self, mark: Any, message: str) -> Mistake:
        return Mistake(self.place(mark), message, tuple(self.excerpt(mark)))


def _as_in_yaml(found: re.Match[str]) -> str:
    if found[2]:
        return f"\\u{ord(found[2]):04x}"
    try:
        return str(json.loads(f'"{found[1]}"')) if found[1] else found[0]
    except ValueError:
        return found[0]


class Values:
    """A dict, as if it had been written in a file. A mark is a path: `graph.nodes[2].delay`."""

    def __init__(self, value: Any, name: str) -> None:
        self.documents = [self._node(value, name, 0)]

    def place(self, mark: Any) -> str:
        return str(mark)

    def excerpt(self, mark: Any) -> list[str]:
        return []

    def after(self, mark: Any) -> str:
        return ""

    def mistake(self, mark: Any, message: str) -> Mistake:
        return Mistake(mark, message)

    def _node(self, value: Any, path: Any, depth: int) -> Node:
        if isinstance(value, str):
            return ScalarNode("", str.__str__(value), path, path, '"')
        if value is None:
            return ScalarNode(NONE_TAG, "null", path, path)
        if isinstance(value, int | float) or type(value) is Decimal:
            text = str(value) if type(value) in (int, Decimal) else json.dumps(value)
            if text.lstrip("-s").startswith(("NaN", "Infinity")):
                raise ReadError(Mistake(path, f"JSON cannot hold {text}"))
            # A float has no spelling to keep: 10.0 is ten, and is how a graph gives ten back.
            return ScalarNode(FLOAT_TAG if isinstance(value, float) else "", text, path, path)
        if depth >= DEEPEST:
            raise ReadError(Mistake(path, _TOO_DEEP))
        if isinstance(value, list | tuple):
            items = [self._node(item, f"{path}[{n}]", depth + 1) for n, item in enumerate(value)]
            return SequenceNode("", items, path, path)
        if isinstance(value, Mapping):
            entries = []
            for key, item in value.items():
                name = to_text(key, f"a key of {path}")
                below: Any = f"{path}.{name}"
                label = ScalarNode("", name, below, below, '"')
                entries.append((label, self._node(item, below, depth + 1)))
            return MappingNode("", entries, path, path)
        return self._node(simpler(value, path), path, depth)
