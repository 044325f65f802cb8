"""Finds text that is used as it is written, though its author meant it to be worked out."""

import re
from collections.abc import Iterator

from engine_service.core.expressions import Expression
from engine_service.core.expressions.templates import split
from engine_service.core.faults import quote
from engine_service.core.pacing import pace
from engine_service.core.values import Json

_PATH = r"(?:input|vars|steps|item)(?:\.\w+|\[\d+\])++"
_IN_OTHER_BRACES = re.compile(rf"\$?\{{ ?({_PATH}) ?\}}")
# A file's name or an event's, such as `input.csv` or `item.created`, is no path.
_BARE = re.compile(rf"(?!item\.\w+ed$|\w+\.(?:csv|json|pdf|txt|xlsx|xml|yaml|zip)$)({_PATH})")
_IN_QUOTES = re.compile(r"""(['"])\{\{([^{}'"]+)\}\}\1""")
_SEARCHED = 10_000


def unread_in(source: str, *, is_data: bool = False) -> Iterator[str]:
    """What to say of such text in a template. Data need not be text."""
    if "{{" not in source:
        text = source[:_SEARCHED]
        if found := _BARE.fullmatch(text) or _IN_OTHER_BRACES.search(text):
            template = quote("{{ " + found[1] + " }}")
            yield f"{quote(found[0])} is used as plain text; for its value, write {template}"
    elif is_data and source.startswith("{{") and source.endswith("\n"):
        match list(split(source.rstrip())):
            case [Expression(kinds=kinds)] if kinds != {str}:
                yield (
                    f"the line break after {quote(source.rstrip())} makes text of its value; "
                    "in YAML, write `>-` for `>`, or `|-` for `|`"
                )


def unread_in_keys(value: Json) -> Iterator[str]:
    pace()
    if type(value) is list:
        for item in value:
            yield from unread_in_keys(item)
    elif type(value) is dict:
        for key, item in value.items():
            yield from unread_in_key(key)
            yield from unread_in_keys(item)


def unread_in_key(key: str, *, can_be_computed: bool = True) -> Iterator[str]:
    if "{{" in key and "}}" in key:
        where = "make its object" if can_be_computed else "put it in a value that is"
        yield (
            f"the key {quote(key)} is used as plain text. To compute a key, {where} one "
            'expression, as in "{{ {input.sku: input.count} }}"'
        )


def unread_in_expression(source: str) -> Iterator[str]:
    if found := _IN_QUOTES.search(source[:_SEARCHED]):
        bare = quote(found[2].strip())
        yield f"{quote(found[0])} is plain text here; in an expression, write just {bare}"
