"""A YAML or JSON file, read so that every mistake has a line and a column.

YAML gives only the structure. What a scalar means is decided by the place that it is in, so `no`,
`02:30` and `2030-01-31` are never turned into something that their author did not write.
"""

import math
import re
from collections.abc import Callable, Collection
from decimal import Decimal
from pathlib import Path
from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ripresa.files import typography
from ripresa.files.documents import DEEPEST, FLOAT_TAG, File, Values
from ripresa.files.mistakes import Gathering, ReadError, TooMuch
from ripresa.text import did_you_mean, quote

NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
NULLS = ("", "~", "null", "Null", "NULL")
BOOLEANS = {word: word[0] in "tT" for word in ("true", "True", "TRUE", "false", "False", "FALSE")}

_TEXT_TAG = "tag:yaml.org,2002:str"
_MOST_VALUES = 500_000
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_TWO_WORDS = re.compile(r"[^\W\d] [^\W\d]")


class Source:
    def __init__(self, origin: Path | File | Values) -> None:
        self._origin = File(origin) if isinstance(origin, Path) else origin
        self._values = 0
        self.path = Path(self._origin.name if isinstance(self._origin, File) else "")
        self.documents = [root for root in self._origin.documents if not is_null(root)]
        self.place, self.excerpt = self._origin.place, self._origin.excerpt
        # Under `with source.gathering`, reading goes on past a mistake.
        self.gathering = Gathering()

    def problem(self, node: Node, message: str) -> ReadError:
        return ReadError(self._origin.mistake(node.start_mark, message))

    def entries(self, node: Node, depth: int = 0) -> dict[str, tuple[Node, Node]]:
        """By name, the nodes of the key and of the value."""
        if not isinstance(node, MappingNode):
            if is_null(node):
                return {}
            if isinstance(node, ScalarNode):
                self.text(node)  # Says so if a no-break space has made text of it.
            raise self.problem(node, "expected names and values here, like `{name: value}`")
        self._count(node, len(node.value), depth)
        merged, entries = dict[str, Any](), dict[str, Any]()
        for key, value in node.value:
            if isinstance(key, MappingNode):
                raise self.problem(node, typography.QUOTE_THE_TEMPLATE)
            try:
                if (name := self.text(key)) in entries:
                    line = getattr(entries[name][0].start_mark, "line", None)
                    first = "" if line is None else f"; see line {line + 1}"
                    raise self.problem(key, f"{quote(name)} is given twice{first}")
                if name == "<<" and _is_plain(key):
                    for source in value.value if isinstance(value, SequenceNode) else [value]:
                        merged = self.entries(source, depth + 1) | merged
                else:
                    entries[name] = (key, value)
            except ReadError:
                with self.gathering:  # Entered only now, as this loop is the reader's hottest.
                    raise
        return merged | entries

    def fields(
        self, node: Node, names: Collection[str], advise: Callable[[str], str] = lambda _: ""
    ) -> dict[str, Node]:
        """The entries, which may only have these names, in snake_case or camelCase."""
        found = {}
        for given, (key, value) in self.entries(node).items():
            name = given if given in names else _CAMEL_HUMP.sub("_", given).lower()
            if name in names and name not in found:
                found[name] = value
                continue
            with self.gathering:
                if name in found:
                    raise self.problem(key, f"`{name}` is given twice")
                self._check_colon(key, value)
                hint = (
                    advise(name)
                    or did_you_mean(given, names)
                    or f"; there are: {', '.join(names) or 'none'}"
                )
                raise self.problem(key, f"no field {quote(given)} here{hint}")
        return found

    def items(self, node: Node) -> list[Node]:
        """A lone item may be written without its brackets."""
        items = (
            list(node.value) if isinstance(node, SequenceNode) else [] if is_null(node) else [node]
        )
        self._count(node, len(items))
        return items

    def text(self, node: Node) -> str:
        if not isinstance(node, ScalarNode):
            if isinstance(node, MappingNode):
                self.entries(node)  # Says so if this is a template without its quotes.
            raise self.problem(node, "expected text here; put it in quotes")
        text: str = node.value
        if node.tag.startswith("!"):
            raise self.problem(node, typography.LEADING_BANG)
        if not node.style:
            # The parser drops a lone `!`, and with it the meaning of `! input.paid`.
            if self._origin.after(node.start_mark).startswith("! "):
                raise self.problem(node, typography.LEADING_BANG)
            rest = self._origin.after(node.end_mark)
            if "#" in rest and not (_is_a_measure(text) or text in BOOLEANS):
                self._refuse(node, typography.cut_short(text, rest))
            if not text.isascii():
                self._refuse(node, typography.misread(text))
        if len(text) >= 16:
            self._count(node, len(text) // 16)
        return text

    def choice(self, node: Node, words: Collection[str], prefix: str = "") -> str:
        given = self.text(node)
        word = given if given in words else given.lower().removeprefix(prefix.lower())
        if word not in words:
            hint = did_you_mean(word, words) if len(words) > 6 else f": {', '.join(words)}"
            raise self.problem(node, f"{quote(given)} is not one of the choices{hint}")
        return word

    def flag(self, node: Node) -> bool:
        yes, no = ("true", "yes", "on"), ("false", "no", "off")
        return self.choice(node, (*yes, *no)) in yes

    def json(self, node: Node, depth: int = 0, *, for_text: bool = False) -> Any:
        """`for_text` says that the values will be sent as text, so numbers keep their spelling."""
        with self.gathering:
            if isinstance(node, ScalarNode):
                return self._scalar(node, for_text)
            self._count(node, 0, depth)
            if isinstance(node, SequenceNode):
                return [self.json(item, depth + 1, for_text=for_text) for item in self.items(node)]
            return {
                name: self.json(value, depth + 1, for_text=for_text)
                for name, value in self.data(node).items()
            }

    def data(self, node: Node) -> dict[str, Node]:
        """The entries of a mapping that may have any names."""
        entries = self.entries(node)
        for key, value in entries.values():
            if not value.value:
                with self.gathering:
                    self._check_colon(key, value)
        return {name: value for name, (_, value) in entries.items()}

    def _scalar(self, node: Node, for_text: bool) -> Any:
        text = self.text(node)
        if not _is_plain(node) or node.tag == _TEXT_TAG:
            return text
        if text in NULLS or text in BOOLEANS:
            return BOOLEANS.get(text)
        if not NUMBER.fullmatch(text):
            if self.path.suffix.lower() == ".json":  # `NaN`, say, or a number and a comment.
                raise self.problem(node, f"{quote(text)} is not JSON; if it is text, use quotes")
            return text
        if for_text and node.tag != FLOAT_TAG and not is_spelt_simply(text):
            return text
        if not math.isfinite(number := float(text)):
            advice = "this number is too large; if it is text, put it in quotes"
        elif text.startswith("+"):
            advice = f'a number loses its plus; write "{text}" for text, or {text[1:]} for a number'
        elif text.lstrip("-").isdigit():
            return int(text)
        elif not _says_the_same(text, number):
            advice = f"a number keeps only {number!r} of this; write that, or put it in quotes"
        else:
            return number
        raise self.problem(node, advice)

    def _check_colon(self, key: Node, value: Node) -> None:
        """YAML reads `{total: 12,50}` as two entries, of which the second has no value."""
        is_bare = isinstance(value, ScalarNode) and not value.value and not value.style
        if is_bare and not self._origin.after(key.end_mark).lstrip().startswith(":"):
            advice = (
                "put a space after the colon"
                if re.match(r"\w+:", key.value)
                else "inside { } a comma ends a value, so put text that holds one in quotes"
            )
            raise self.problem(key, f"{quote(key.value)} has no value: {advice}")

    def _refuse(self, node: Node, message: str) -> None:
        if message:
            raise self.problem(node, message)

    def _count(self, node: Node, values: int, depth: int = 0) -> None:
        self._values += values
        if self._values > _MOST_VALUES:
            message = "the file is too large once its aliases are written out"
        elif depth > DEEPEST:
            message = f"aliases nest this more than {DEEPEST} deep"
        else:
            return
        raise TooMuch(*self.problem(node, message).mistakes)


def is_null(node: Node) -> bool:
    return _is_plain(node) and node.value in NULLS and (not node.tag or node.tag.endswith(":null"))


def is_spelt_simply(number: str) -> bool:
    """Whether a number that is read and then put into text comes out as it was written."""
    value = float(number)
    if value.is_integer():
        return abs(value) < 2**53 and str(int(value)) == number
    return repr(value) == number and "e" not in number and math.isfinite(value)


def _is_a_measure(text: str) -> bool:
    """A number, a duration or a schedule, as against a sentence such as `2nd reminder for`."""
    return bool(NUMBER.fullmatch(text) or (text[:1].isdigit() and not _TWO_WORDS.search(text)))


def _says_the_same(text: str, number: float) -> bool:
    try:
        return Decimal(text) == Decimal(repr(number))
    except ArithmeticError:  # An exponent that not even a `Decimal` holds.
        return False


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style
