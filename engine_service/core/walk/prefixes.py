"""Keeps the size of a commit in step with what has changed.

A continuation is written whole at every commit, so a large text is taken out of it: all but its
last byte goes into a row that is written once, and the continuation only names that row. If the
text then grows at its end, as a list that is being collected does, only the growth is added.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from engine_service.core.limits import KIB

Text = bytes | bytearray

# A row costs more than writing this much again.
SMALL_TEXT = 512
# Most runs make only a few commits. So a text stays until its size times the run's visits is this.
_WORTH_A_ROW = 64 * KIB


class Part(Struct):
    """One row. A prefix is its parts in order."""

    number: int
    index: int
    data: bytes


class Prefix(Struct):
    number: int
    parts: int
    size: int
    # The text that it was last found to begin.
    text: Text


class Prefixes:
    """A run's prefixes, and what has become of them since the last snapshot."""

    def __init__(self, count: int = 0, stored: Iterable[Part] = ()) -> None:
        self.count = count
        self._unread = defaultdict[int, dict[int, bytes]](dict)
        for part in stored:
            self._unread[part.number][part.index] = part.data
        self._stored, self._in_use = set(self._unread), set[int]()
        self._new_parts: list[Part] = []
        # Stragglers share texts, which never change. These are by number, and by the text's `id`.
        self._joined: dict[int, Prefix] = {}
        self._split: dict[int, Prefix] = {}

    def join(self, number: int, parts: int, rest: Text) -> Prefix:
        """Puts a stored text together. Raises `KeyError` if a row is missing."""
        if number not in self._joined:
            found = self._unread.pop(number)
            start = type(rest)().join([found[index] for index in range(parts)])
            self._joined[number] = Prefix(number, parts, len(start), start + rest)
        return self._joined[number]

    def split(self, text: Text, prefix: Prefix | None, visits: int) -> Prefix | None:
        """The prefix to store `text` with, given the one that was in its place before.

        A `bytearray` may only ever have been added to. Texts end in an ASCII character, so the
        rest is valid UTF-8 too.
        """
        if shared := self._split.get(id(text)):
            return shared
        if prefix and prefix.number not in self._stored:
            prefix = None  # A snapshot has done without it since, and so its rows are gone.
        if prefix and prefix.text is not text:
            start = memoryview(prefix.text)[: prefix.size]
            prefix = prefix if len(text) > prefix.size and text.startswith(start) else None
        kept = prefix.size if prefix else 0
        if (rest := len(text) - kept) > SMALL_TEXT and rest * visits > _WORTH_A_ROW:
            if prefix is None:
                self.count += 1
                prefix = Prefix(self.count, 0, 0, text)
            self._new_parts.append(Part(prefix.number, prefix.parts, bytes(text[kept:-1])))
            prefix.parts, prefix.size = prefix.parts + 1, len(text) - 1
        if prefix:
            prefix.text, self._split[id(text)] = text, prefix
            self._in_use.add(prefix.number)
        return prefix

    @property
    def numbers(self) -> set[int]:
        """Of those that the last snapshot used."""
        return self._stored

    def take_changes(self) -> tuple[list[Part], set[int]]:
        """Once every text has been split: the rows to add, and the numbers no longer in use."""
        changes = self._new_parts, self._stored - self._in_use
        self._new_parts, self._stored, self._in_use = [], self._in_use, set()
        self._joined, self._split = {}, {}
        return changes
