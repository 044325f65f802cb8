"""Templates: text, lists and objects with `{{ expressions }}` in them.

The text between expressions never goes through Jinja, which would rewrite its line ends.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from engine_service.core.expressions.compiler import (
    Expression,
    Reference,
    compile_expression,
)
from engine_service.core.expressions.parts import (
    KINDS,
    build_list,
    build_object,
    build_text,
    constant,
    gather,
)
from engine_service.core.expressions.scope import LEFT_OUT, invalid
from engine_service.core.expressions.syntax import STRING
from engine_service.core.faults import quote
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.values import Json
from ripresa.text import clip

_BRACE_OR_STRING = re.compile("[{}]|" + STRING, re.DOTALL)
_JINJA_ONLY = re.compile(r"\{%[-+]?\s*(?:if|for|set|raw|with|macro|include)\b|\{\{[-+]\s")
_OTHER_STATEMENTS = re.compile(
    r"\{%[-+]?\s*+(?:autoescape|block|call|elif|else|end[a-z]+|extends|filter|from|import|print)\b"
)


def expression(source: str) -> Expression:
    """A bare expression. Braces around the whole of it are forgiven."""
    source = source.strip()
    if source.startswith("{{"):
        match list(split(source)):
            case [Expression() as only]:
                return only
    return compile_expression(source)


def text_template(source: str) -> Expression:
    """Text that is exactly `{{ x }}` keeps x's type."""
    compiled = from_parts(list(split(source)), build_text)
    if found := _OTHER_STATEMENTS.search(source):
        return _with_mistake(compiled, f"{quote(found[0])}: a template has no statements")
    return compiled


def template(
    value: Json,
    compile_text: Callable[[str, str], Expression] = lambda _, source: text_template(source),
    place: str = "",
) -> Expression:
    """A JSON value whose strings are templates. Each is compiled with its place: `.lines[2]`."""
    pace()
    place = clip(place, 200)
    match value:
        case str():
            return compile_text(place, value)
        case list():
            parts = [template(item, compile_text, f"{place}[{n}]") for n, item in enumerate(value)]
            return _combine(parts, list, build_list)
        case dict():
            keys = list(value)
            parts = [template(item, compile_text, f"{place}.{key}") for key, item in value.items()]
            return _combine(parts, dict, lambda items: build_object(zip(keys, items, strict=True)))
        case _:
            return _fixed(value)


def from_parts(parts: Sequence[str | Expression], join: Callable[[list[Json]], str]) -> Expression:
    """`join` is handed empty text for an `if` that has no `else` and is false."""
    pieces = [_fixed(part) if isinstance(part, str) else part for part in paced(parts)]
    return pieces[0] if len(pieces) == 1 else _combine(pieces, str, join)


def _with_mistake(compiled: Expression, mistake: str) -> Expression:
    return replace(compiled, mistakes=(*compiled.mistakes, mistake))


def _fixed(value: Json) -> Expression:
    return Expression(constant(value), kinds=KINDS[type(value)])


def _combine(
    parts: list[Expression], kind: type, build: Callable[[list[Json]], Json]
) -> Expression:
    references: set[Reference] = set()
    unguarded: set[Reference] = set()
    relied_on: set[Reference] = set()
    mistakes: dict[str, None] = {}
    evaluators = []
    for part in paced(parts):
        references |= part.references
        unguarded |= part.unguarded
        relied_on |= part.references - part.guarded
        mistakes |= dict.fromkeys(part.mistakes)
        evaluators.append(part.evaluate)
    evaluate = gather(evaluators, build, "" if kind is str else LEFT_OUT)
    guarded = frozenset(references - relied_on)
    return Expression(
        evaluate, frozenset(references), tuple(mistakes), KINDS[kind], frozenset(unguarded), guarded
    )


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
        compiled = compile_expression(text[start + 2 : end].strip())
        if text.startswith("{{-", start):
            mistake = "in Jinja `{{-` is no minus sign; write `{{ -x }}`, or `{{ x }}`"
            compiled = _with_mistake(compiled, mistake)
        yield compiled
        done = end + 2
    if done < len(text):
        yield text[done:]


def _closing_braces(text: str, start: int) -> int:
    depth = 0
    for token in paced(_BRACE_OR_STRING.finditer(text, start + 2)):
        if depth == 0 and text.startswith("}}", token.start()):
            return token.start()
        depth += {"{": 1, "}": -1}.get(token[0], 0)
    raise invalid(
        f"{quote(text[start:])} is never closed; for the braces alone, write {{{{ '{{{{' }}}}"
    )
