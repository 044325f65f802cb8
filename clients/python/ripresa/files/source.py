"""A YAML or JSON file, read so that every mistake has a line and a column.

YAML gives only the structure. What a scalar means is decided by the place that it is in, so `no`,
`02:30` and `2030-01-31` are never turned into something that their author did not write.
"""

import json
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ripresa.files.mistakes import Mistake, ReadError
from ripresa.text import did_you_mean, quote

NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")

_LARGEST_FILE = 4 << 20
_DEEPEST = 30
_MOST_VALUES = 500_000
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {word: word[0] in "tT" for word in ("true", "True", "TRUE", "false", "False", "FALSE")}
# JSON may spell one character as two escapes, which YAML does not allow.
_ESCAPE = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._values = 0
        try:
            with path.open("rb") as file:
                self._data = file.read(_LARGEST_FILE + 1)
        except OSError as error:
            raise ReadError(Mistake(str(path), str(error.strerror))) from None
        if len(self._data) > _LARGEST_FILE:
            raise ReadError(Mistake(str(path), f"a file may take {_LARGEST_FILE >> 20} MiB"))
        if path.suffix.lower() == ".json":
            self._data = _ESCAPE.sub(_as_one_character, self._data)
        self._lines = self._data.splitlines()
        self.documents = self._compose()

    def place(self, mark: Any) -> str:
        return f"{self.path}:{mark.line + 1}:{mark.column + 1}"

    def excerpt(self, mark: Any) -> list[str]:
        """The line of a mark, and under it a pointer to the column."""
        line = self._line(mark).decode("utf-8-sig", "replace")
        start = max(mark.column - 60, 0)
        shown = line[start : start + 120].replace("\t", " ")
        return [shown, " " * (mark.column - start) + "^"] if shown.isprintable() and shown else []

    def problem(self, node: Node, message: str) -> ReadError:
        return self._problem_at(node.start_mark, message)

    def entries(self, node: Node, depth: int = 0) -> dict[str, tuple[Node, Node]]:
        """By name, the nodes of the key and of the value."""
        if is_null(node):
            return {}
        if not isinstance(node, MappingNode) or depth > _DEEPEST:
            raise self.problem(node, "expected names and values here, like `{name: value}`")
        self._count(node, len(node.value))
        merged, entries = dict[str, Any](), dict[str, Any]()
        for key, value in node.value:
            if isinstance(key, MappingNode):
                raise self.problem(node, 'put a template in quotes: "{{ ... }}"')
            if (name := self.text(key)) in entries:
                first = entries[name][0].start_mark.line + 1
                raise self.problem(key, f"{quote(name)} is given twice; see line {first}")
            if name == "<<" and _is_plain(key):
                for source in value.value if isinstance(value, SequenceNode) else [value]:
                    merged = self.entries(source, depth + 1) | merged
            else:
                entries[name] = (key, value)
        return merged | entries

    def fields(self, node: Node, names: Collection[str]) -> dict[str, Node]:
        """The entries, which may only have these names, in snake_case or camelCase."""
        found = {}
        for given, (key, value) in self.entries(node).items():
            name = given if given in names else re.sub(r"(?<=[a-z])(?=[A-Z])", "_", given).lower()
            if name not in names:
                hint = did_you_mean(given, names) or f"; there are: {', '.join(names) or 'none'}"
                raise self.problem(key, f"no field {quote(given)} here{hint}")
            if name in found:
                raise self.problem(key, f"`{name}` is given twice")
            found[name] = value
        return found

    def items(self, node: Node) -> list[Node]:
        """A lone item may be written without its brackets."""
        items = (
            list(node.value) if isinstance(node, SequenceNode) else [] if is_null(node) else [node]
        )
        self._count(node, len(items))
        return items

    def text(self, node: Node) -> str:
        if isinstance(node, MappingNode):
            self.entries(node)  # Says so if this is a template without its quotes.
        if not isinstance(node, ScalarNode):
            raise self.problem(node, "expected text here; put it in quotes")
        if node.tag.startswith("!"):
            raise self.problem(node, "YAML takes a leading `!` for a tag; put the text in quotes")
        self._count(node, len(node.value) // 16)
        return str(node.value)

    def choice(self, node: Node, words: Collection[str], prefix: str = "") -> str:
        word = self.text(node).lower().removeprefix(prefix.lower())
        if word not in words:
            hint = did_you_mean(word, words) if len(words) > 6 else f": {', '.join(words)}"
            raise self.problem(node, f"{quote(self.text(node))} is not one of the choices{hint}")
        return word

    def flag(self, node: Node) -> bool:
        return self.choice(node, ("true", "false", "yes", "no", "on", "off")) in (
            "true",
            "yes",
            "on",
        )

    def json(self, node: Node, depth: int = 0) -> Any:
        if depth > _DEEPEST:
            raise self.problem(node, f"aliases nest this more than {_DEEPEST} deep")
        if isinstance(node, MappingNode):
            entries = self.entries(node).items()
            return {name: self.json(value, depth + 1) for name, (_, value) in entries}
        if isinstance(node, SequenceNode):
            return [self.json(item, depth + 1) for item in self.items(node)]
        text = self.text(node)
        if not _is_plain(node) or not (
            text in _NULLS or text in _BOOLEANS or NUMBER.fullmatch(text)
        ):
            return text
        has_prefix = node.end_mark.index - node.start_mark.index > len(text)  # A tag or an anchor.
        if has_prefix and self._line(node.start_mark).decode(errors="replace").startswith(
            "!!str", node.start_mark.column
        ):
            return text
        if text in _NULLS or text in _BOOLEANS:
            return _BOOLEANS.get(text)
        if not math.isfinite(float(text)):
            raise self.problem(node, "this number is too large; if it is text, put it in quotes")
        return int(text) if text.lstrip("+-").isdigit() else float(text)

    def _compose(self) -> list[Node]:
        try:
            self._check_depth()
            return [
                root for root in yaml.compose_all(self._data, yaml.CBaseLoader) if not is_null(root)
            ]
        except yaml.MarkedYAMLError as error:
            raise self._problem_at(error.problem_mark, self._explain(error)) from None
        except yaml.reader.ReaderError as error:
            line = self._data.count(b"\n", 0, error.position) + 1
            raise ReadError(
                Mistake(f"{self.path}:{line}", f"not UTF-8 text: {error.reason}")
            ) from None

    def _explain(self, error: Any) -> str:
        line = self._line(mark := error.problem_mark)
        if line[mark.column : mark.column + 1] == b"\t":
            return "indent with spaces, not a tab"
        if re.search(rb"""[:-] [^"']*\{\{""", line[: mark.column + 2]):
            return 'put a template in quotes: "{{ ... }}"'
        return " ".join(filter(None, [error.problem, error.context]))

    def _line(self, mark: Any) -> bytes:
        return self._lines[mark.line] if mark.line < len(self._lines) else b""

    def _check_depth(self) -> None:
        """Before composing, which recurses in C."""
        depth = 0
        for event in yaml.parse(self._data, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise self._problem_at(event.start_mark, f"nested more than {_DEEPEST} deep")

    def _count(self, node: Node, values: int) -> None:
        self._values += values
        if self._values > _MOST_VALUES:
            raise self.problem(node, "the file is too large once its aliases are written out")

    def _problem_at(self, mark: Any, message: str) -> ReadError:
        return ReadError(Mistake(self.place(mark), message, self.excerpt(mark)))


def is_null(node: Node) -> bool:
    return _is_plain(node) and node.value in _NULLS and not node.tag.startswith("!")


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _as_one_character(escape: re.Match[bytes]) -> bytes:
    return json.loads(b'"%b"' % escape[1]).encode() if escape[1] else escape[0]
