"""Text"""

import re
from collections.abc import Callable
from typing import Annotated

from engine_service.core.expressions import substrings
from engine_service.core.expressions.filters.registry import BY_HAND, register
from engine_service.core.expressions.scope import Items, Scope, check_room, failed
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.values import Json, as_text

_CHARACTERS_AT_ONCE = 16_384
_WORD = re.compile(r"[^-\s({\[<]+")


def piece_by_piece(convert: Callable[[str], str], text: str) -> str:
    """For a slow conversion that takes each character by itself."""
    if len(text) <= _CHARACTERS_AT_ONCE:
        return convert(text)
    pieces, size = [], 0
    for start in paced(range(0, len(text), _CHARACTERS_AT_ONCE)):
        pieces.append(convert(text[start : start + _CHARACTERS_AT_ONCE]))
        check_room(size := size + len(pieces[-1]))
    return "".join(pieces)


@register("lower")
def _lower(value: str) -> str:
    """In lower case."""
    return value.lower()


@register("upper")
def _upper(value: str) -> str:
    """In upper case."""
    return piece_by_piece(str.upper, value)


@register("capitalize")
def _capitalize(value: str) -> str:
    """The first letter in upper case, and the rest in lower."""
    return value.capitalize()


@register("title", cost=BY_HAND)
def _title(value: str) -> str:
    """The first letter of each word in upper case, and the rest in lower."""

    def capitalize(word: re.Match[str]) -> str:
        pace()
        return word[0][0].upper() + word[0][1:].lower()

    return _WORD.sub(capitalize, value)


@register("trim")
def _trim(scope: Scope, value: str, chars: str | None = None) -> str:
    """Without the white space at either end, or without any of `chars` there."""
    if chars is None:
        return value.strip()
    # `strip` would go through all of `chars` for each character that it takes off.
    unwanted = set(Items(scope, chars))

    def length_to_cut(text: str) -> int:
        kept = (at for at, each in enumerate(Items(scope, text)) if each not in unwanted)
        return next(kept, len(text))

    return value[length_to_cut(value) : len(value) - length_to_cut(value[::-1])]


@register("truncate")
def _truncate(
    value: str, length: int = 255, killwords: bool = False, end: str = "...", leeway: int = 5
) -> str:
    """Cut to `length` with `end` included, if it is over by more than `leeway`. The cut is at a
    space, unless `killwords`."""
    if length < len(end) or leeway < 0:
        raise failed("`length` must leave room for `end`, and `leeway` cannot be negative")
    if len(value) <= length + leeway:
        return value
    kept = value[: length - len(end)]
    return (kept if killwords else kept.rsplit(" ", 1)[0]) + end


@register("startswith")
def _startswith(value: str, prefix: str) -> bool:
    """Whether the text begins so."""
    return value.startswith(prefix)


@register("endswith")
def _endswith(value: str, suffix: str) -> bool:
    """Whether the text ends so."""
    return value.endswith(suffix)


@register("replace")
def _replace(value: str, old: str, new: str, count: int | None = None) -> str:
    """With every `old` replaced, or the first `count` of them."""
    found = substrings.count(value, old)
    times = found if count is None or count < 0 else min(found, count)
    check_room(len(value) + times * (len(new) - len(old)))
    pace()
    return substrings.replace(value, old, new, times)


def _read_separator(separator: str) -> str:
    if not separator:
        raise failed("the separator is empty; `list` gives the characters")
    return separator


@register("split")
def _split(value: str, separator: Annotated[str | None, _read_separator] = None) -> list[str]:
    """A list of the parts between separators, or between runs of white space."""
    return substrings.split(value, separator)


@register("string")
def _string(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return as_text(value)
