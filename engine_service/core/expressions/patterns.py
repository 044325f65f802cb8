"""Regular expressions, on RE2.

One search takes at worst the text's length times the pattern's size, but RE2 does not say how far
it read. That matters to whoever wants every match: `a*b|a` reads all of `aaa…` for each of them.

So a long text is searched through a window, with a twin of the pattern in which each atom also
matches the window's end. If the twin's match stops short of that end, nothing beyond can change
it. If not, all before its start is ruled out, and the window moves there and grows. What is read
is then known, and is charged for before it is read.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2

from engine_service.core.expressions.scope import Scope, failed
from engine_service.core.faults import quote
from engine_service.core.limits import KIB
from engine_service.core.pacing import in_subprocess, pace
from ripresa.text import clip, safe

# Where the whole match and each group lie in the UTF-8. A group that took no part has (-1, -1).
Spans = list[tuple[int, int]]

_MOST_CHARACTERS = 1_000
# Each takes a tenth of a millisecond to read.
_MOST_UNICODE_CLASSES = 20
_MEMORY = 256 * KIB
# A step is one byte against one instruction of the pattern, and takes 8 ns at worst.
_STEPS_AT_ONCE = 1_500_000
_STEPS_FOR_A_BYTE_OF_WORK = 16
_SEARCH_WORK = 64
_FIRST_WINDOW = 64

_TOKEN = re.compile(
    r"""
      \\Q (?P<quoted> .*? ) (?: \\E | \Z )
    | (?P<structure> \(\?P?<[^>]*> | \(\?[a-zA-Z-]*[:)] | [()|*+?]
        | \{ (?:0|[1-9][0-9]{0,8}) (?: , (?:0|[1-9][0-9]{0,8})? )? \} )
    | \[ \^? \]? (?: \[:\^?[a-z]+:\] | (?:\\.|[^]]) (?: -(?:\\.|[^]]) )? )*+ \]
    | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]{1,3} | \\. | .
    """,
    re.DOTALL | re.VERBOSE,
)


class Pattern:
    def __init__(self, source: str) -> None:
        self.source = source
        self._whole = _compile(source, _MEMORY)
        self._twin = _compile(_TOKEN.sub(_or_the_end, source), 2 * _MEMORY)
        self._names = {name.decode(): number for name, number in self._whole.groupindex.items()}
        self.groups: int = self._whole.groups
        # Every thread of a search carries a copy of the groups.
        self._size: int = self._twin.programsize * (1 + self.groups // 16)

    def group_number(self, group: int | str) -> int:
        number = self._names.get(group, -1) if isinstance(group, str) else group
        if not 0 <= number <= self.groups:
            raise failed(f"the pattern has no group {quote(str(group))}")
        return number

    def matches(self, scope: Scope, text: bytes) -> Iterator[Spans]:
        # For compiling it, whether or not this engine happens to have it at hand.
        scope.charge(2 * self._size + 16 * len(self.source))
        start, window = 0, max(_STEPS_AT_ONCE // self._size, _FIRST_WINDOW)
        while start <= len(text) and (spans := self._next_match(scope, text, start, window)):
            begin, end = spans[0]
            # `\B` also matches between the bytes of one character.
            if begin < end or begin == _boundary(text, begin):
                yield spans
            start, window = end if end > begin else _boundary(text, end + 1), _FIRST_WINDOW

    def _next_match(self, scope: Scope, text: bytes, start: int, window: int) -> Spans:
        while (end := _boundary(text, start + window)) < len(text):
            # One byte more, for `^` and `\b` to look back at.
            left = max(start - 1, 0)
            seen = self._search(scope, True, text[left:end], start - left, end - start)
            passed, start = left + seen[0][0] - start, left + seen[0][0]
            if left + seen[0][1] < end:
                break
            if passed < window // 2 or 2 * window * self._size <= _STEPS_AT_ONCE:
                window *= 2
        return self._search(scope, False, text, start, min(end, len(text)) - start)

    def _search(self, scope: Scope, is_twin: bool, text: bytes, start: int, reach: int) -> Spans:
        steps = reach * self._size
        scope.charge(_SEARCH_WORK + 4 * self.groups + steps // _STEPS_FOR_A_BYTE_OF_WORK)
        if steps <= 2 * _STEPS_AT_ONCE:
            return self.spans(is_twin, text, start)
        try:
            return in_subprocess(_spans, self.source, is_twin, text, start)
        except (TimeoutError, MemoryError):
            raise failed("the pattern takes too long on so long a text") from None

    def spans(self, is_twin: bool, text: bytes, start: int) -> Spans:
        found = (self._twin if is_twin else self._whole).search(text, start)
        return [found.span(group) for group in range(self.groups + 1)] if found else []


@lru_cache(maxsize=16)
def read_pattern(source: str) -> Pattern:
    classes = source.count("\\p") + source.count("\\P")
    if len(source) > _MOST_CHARACTERS or classes > _MOST_UNICODE_CLASSES:
        raise failed(
            f"a pattern may have {_MOST_CHARACTERS:,} characters, "
            f"and {_MOST_UNICODE_CLASSES} classes such as \\pL"
        )
    return Pattern(source)


def _spans(source: str, is_twin: bool, text: bytes, start: int) -> Spans:
    return read_pattern(source).spans(is_twin, text, start)


def _compile(source: str, memory: int) -> Any:
    options = re2.Options()
    options.max_mem, options.log_errors = memory, False
    pace()
    try:
        return re2.compile(source.encode(), options)
    except re2.error as error:
        cause = safe(clip(error.args[0].decode(errors="replace")))
        if re.search(r"\(\?<?[=!]|\\[1-9]", cause):
            cause += "; a pattern has no look-ahead, look-behind or back-reference"
        raise failed(f"{quote(source)} is not a pattern: {cause}") from None
    finally:
        # The library would keep 128 patterns, each with all the memory that it may use.
        re2.purge()


def _or_the_end(token: re.Match[str]) -> str:
    if token["structure"]:
        return token[0]
    atoms = [token[0]] if token["quoted"] is None else map(re2.escape, token["quoted"])
    return "".join(rf"(?:{atom}|\z)" for atom in atoms)


def _boundary(text: bytes, position: int) -> int:
    """The first position from this one on that is not inside a character."""
    while position < len(text) and text[position] & 0xC0 == 0x80:
        position += 1
    return position
