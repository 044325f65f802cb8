"""Patterns"""

import re
from collections.abc import Iterator
from typing import Annotated

from engine_service.core.expressions.filters.registry import register
from engine_service.core.expressions.patterns import Pattern, Spans, read_pattern
from engine_service.core.expressions.scope import ITEM_WORK, Missing, Scope, check_room, failed
from engine_service.core.faults import quote
from engine_service.core.paced import paced
from engine_service.core.values import Json

Regex = Annotated[Pattern, read_pattern]

_REPLACEMENT = re.compile(r"\\(?:([0-9]{1,2})|g<(\w{1,99})>|([\\$]))|([^\\]+)|.", re.DOTALL)
_NO_MATCH = Missing("a match of the pattern")


def check_pattern(given: dict[str, Json]) -> None:
    """Also what can be evaluated, but was surely meant otherwise."""
    source, group, new = given["pattern"], given.get("group"), given.get("new")
    for text in (source, new):
        if type(text) is str and (found := re.search(r"[\x01-\x08]", text)):
            meant = "b" if found[0] == "\b" else ord(found[0])
            raise failed(f"in quotes, \\{meant} is a control character; write \\\\{meant}")
    if type(source) is not str:
        return
    pattern = read_pattern(source)
    if type(group) in (int, str):
        pattern.group_number(given["group"])
    if type(new) is str:
        _read_replacement(pattern, new)
        if (found := re.search(r"(?<!\\)\$([1-9])", new)) and int(found[1]) <= pattern.groups:
            raise failed(f"write \\\\{found[1]} for the group, or \\\\{found[0]} for the text")


@register("regex_search", check=check_pattern)
def _regex_search(scope: Scope, value: str, pattern: Regex, group: int | str = 0) -> str | Missing:
    """The first match, or one `group` of it by number or name. Missing if there is none."""
    text, number = value.encode(), pattern.group_number(group)
    spans = next(pattern.matches(scope, text), None)
    return _cut(text, spans, number) if spans and spans[number][0] >= 0 else _NO_MATCH


@register("regex_findall", check=check_pattern)
def _regex_findall(scope: Scope, value: str, pattern: Regex, group: int | str = 0) -> Iterator[str]:
    """A list of all the matches, or of one `group` of each."""
    text, number = value.encode(), pattern.group_number(group)
    return (_cut(text, spans, number) for spans in pattern.matches(scope, text))


@register("regex_split", check=check_pattern)
def _regex_split(scope: Scope, value: str, pattern: Regex) -> Iterator[str]:
    """A list of the parts between the matches."""
    text, done = value.encode(), 0
    for spans in pattern.matches(scope, text):
        yield text[done : spans[0][0]].decode()
        done = spans[0][1]
    yield text[done:].decode()


@register("regex_replace", check=check_pattern)
def _regex_replace(scope: Scope, value: str, pattern: Regex, new: str) -> str:
    r"""With every match replaced. In `new`, `'\\1'` or `'\\g<name>'` stands for a group."""
    scope.charge(ITEM_WORK * len(new))
    replacement = _read_replacement(pattern, new)
    text, done, result = value.encode(), 0, bytearray()
    for spans in pattern.matches(scope, text):
        result += text[done : spans[0][0]]
        for piece in replacement:
            added = piece if isinstance(piece, bytes) else text[slice(*spans[piece])]
            result += added
            scope.charge(ITEM_WORK + len(added))
            check_room(len(result))
        done = spans[0][1]
    return (result + text[done:]).decode()


def _read_replacement(pattern: Pattern, new: str) -> list[bytes | int]:
    """Its pieces: text to put in as it is, and the numbers of groups."""
    pieces: list[bytes | int] = []
    for found in paced(_REPLACEMENT.finditer(new)):
        if group := found[1] or found[2]:
            pieces.append(pattern.group_number(int(group) if group.isdecimal() else group))
        elif text := found[3] or found[4]:
            pieces.append(text.encode())
        else:
            raise failed(f"in {quote(new)}, a backslash goes before a group, `$` or a backslash")
    return pieces


def _cut(text: bytes, spans: Spans, group: int) -> str:
    return text[slice(*spans[group])].decode()
