"""Templates: text, lists and objects with `{{ expressions }}` in them.

The text between expressions never goes through Jinja, which would rewrite its line ends.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from engine_service.core.expressions.compiler import (
    Expression,
    compile_expression,
    constant,
    gather,
    join_text,
)
from engine_service.core.expressions.scope import invalid
from engine_service.core.faults import quote
from engine_service.core.values import Json

_BRACE_OR_STRING = re.compile(r"""[{}]|'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?""", re.DOTALL)
_JINJA_ONLY = re.compile(r"\{%[-+]?\s*(?:if|for|set|raw|with|macro|include)\b|\{\{[-+]\s")


def expression(source: str) -> Expression:
    """A bare expression. Braces around the whole of it are forgiven."""
    source = source.strip()
    if source.startswith("{{"):
        match list(split(source)):
            case [Expression() as only]:
                return only
    return compile_expression(source)


def template(value: Json) -> Expression:
    """A JSON value whose strings are templates. One that is exactly `{{ x }}` keeps x's type."""
    match value:
        case str():
            return from_parts(list(split(value)), join_text)
        case list():
            return _combine([template(item) for item in value], list)
        case dict():
            keys = list(value)
            parts = [template(item) for item in value.values()]
            return _combine(parts, lambda items: dict(zip(keys, items, strict=True)))
        case _:
            return Expression(constant(value))


def from_parts(parts: Sequence[str | Expression], join: Callable[[list[Json]], str]) -> Expression:
    pieces = [Expression(constant(part)) if isinstance(part, str) else part for part in parts]
    return pieces[0] if len(pieces) == 1 else _combine(pieces, join)


def _combine(parts: list[Expression], build: Callable[[list[Json]], Json]) -> Expression:
    references = frozenset().union(*(part.references for part in parts))
    mistakes = tuple(mistake for part in parts for mistake in part.mistakes)
    return Expression(gather([part.evaluate for part in parts], build), references, mistakes)


def split(text: str) -> Iterator[str | Expression]:
    if found := _JINJA_ONLY.search(text):
        raise invalid(
            f"{quote(found[0])}: a template has no statements and no whitespace control, "
            "only {{ expressions }}"
        )
    done = 0
    while (start := text.find("{{", done)) >= 0:
        if start > done:
            yield text[done:start]
        end = _closing_braces(text, start)
        yield compile_expression(text[start + 2 : end].strip())
        done = end + 2
    if done < len(text):
        yield text[done:]


def _closing_braces(text: str, start: int) -> int:
    depth = 0
    for token in _BRACE_OR_STRING.finditer(text, start + 2):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += {"{": 1, "}": -1}.get(token[0], 0)
    raise invalid(
        f"{quote(text[start:])} is never closed; for the braces alone, write {{{{ '{{{{' }}}}"
    )
