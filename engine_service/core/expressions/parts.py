"""The parts that an expression is compiled into, and the ways to put them together."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import UNSET

from engine_service.core import limits
from engine_service.core.expressions.numbers import plain
from engine_service.core.expressions.operators import Binary
from engine_service.core.expressions.scope import LEFT_OUT, Missing, Scope, check_room
from engine_service.core.values import TYPE_NAMES, Json, as_key, as_text

Evaluate = Callable[[Scope], Json]
Kinds = frozenset[type]

ANY_KIND: Kinds = frozenset(TYPE_NAMES)
# Shared, as a large template has a part for each of its values.
KINDS: dict[type, Kinds] = {kind: frozenset({kind}) for kind in TYPE_NAMES}


class Part(NamedTuple):
    evaluate: Evaluate
    # The types that it can give, when it is not missing.
    kinds: Kinds = ANY_KIND
    # Its value, if that is known before any run.
    value: Json = UNSET
    # Set if it calculates: this gives the fraction that `evaluate` rounds.
    unrounded: Evaluate | None = None

    @property
    def exact(self) -> Evaluate:
        return self.unrounded or self.evaluate


def constant(value: Json) -> Evaluate:
    return lambda _: value


# Stands for an operand of which nothing is known.
ANYTHING = Part(constant(None))


def literal(value: Json) -> Part:
    return Part(constant(value), KINDS[type(value)], value)


def giving(kind: type, evaluate: Evaluate) -> Part:
    return Part(evaluate, KINDS[kind])


def calculating(unrounded: Evaluate, kinds: Kinds) -> Part:
    def evaluate(scope: Scope) -> Json:
        value = unrounded(scope)
        return value if type(value) is int else plain(value)

    return Part(evaluate, kinds, UNSET, unrounded)


def either(build: Callable[[Evaluate, Evaluate], Evaluate], first: Part, second: Part) -> Part:
    """A part that gives what one of two others does."""
    kinds = first.kinds | second.kinds
    if first.unrounded or second.unrounded:
        return calculating(build(first.exact, second.exact), kinds)
    return Part(build(first.evaluate, second.evaluate), kinds)


def apply(function: Callable[[Scope, list[Json]], Json], operands: Sequence[Evaluate]) -> Evaluate:
    """A function of several values. Its result is missing if one of them is."""

    def evaluate(scope: Scope) -> Json:
        values = []
        for operand in operands:
            if type(value := operand(scope)) is Missing:
                return value
            values.append(value)
        return function(scope, values)

    return evaluate


def apply_binary(function: Binary, first: Evaluate, second: Evaluate) -> Evaluate:
    """`apply` for two values, which is most of all arithmetic, and quicker written out."""

    def evaluate(scope: Scope) -> Json:
        if type(left := first(scope)) is Missing:
            return left
        if type(right := second(scope)) is Missing:
            return right
        return function(scope, left, right)

    return evaluate


def apply_to_literal(function: Binary, first: Evaluate, right: Json, if_missing: Json) -> Evaluate:
    """For `n + 1` or `n > 0`, at two thirds of the cost. With `UNSET`, a missing value spreads."""

    def evaluate(scope: Scope) -> Json:
        if type(left := first(scope)) is Missing:
            return left if if_missing is UNSET else if_missing
        return function(scope, left, right)

    return evaluate


def compare(first: Evaluate, rest: Sequence[tuple[Binary, Evaluate]]) -> Evaluate:
    """A chain such as `1 < x <= 3`. It is false if an operand is missing."""

    def evaluate(scope: Scope) -> bool:
        left = first(scope)
        for holds, operand in rest:
            if type(left) is Missing or type(right := operand(scope)) is Missing:
                return False
            if not holds(scope, left, right):
                return False
            left = right
        return True

    return evaluate


def gather(
    parts: Sequence[Evaluate], build: Callable[[list[Json]], Json], left_out: Json = LEFT_OUT
) -> Evaluate:
    """A value built from others. It is missing if one of them is, and stops once too large.

    `build` is handed `left_out` for an `if` that has no `else` and is false.
    """

    def evaluate(scope: Scope) -> Json:
        values, size = [], 0
        for part in parts:
            value = part(scope)
            if type(value) is Missing:
                if value is not LEFT_OUT:
                    return value
                value = left_out
            size += scope.weigh(value)
            if size > limits.STATE_BYTES:
                check_room(size)
            values.append(value)
        return build(values)

    return evaluate


def build_text(values: Iterable[Json]) -> str:
    return "".join(map(as_text, values))


def build_list(values: Iterable[Json]) -> list[Json]:
    return [value for value in values if value is not LEFT_OUT]


def build_object(pairs: Iterator[tuple[Json, Json]]) -> dict[str, Json]:
    return {
        as_key(key): value for key, value in pairs if value is not LEFT_OUT and key is not LEFT_OUT
    }


def once(evaluate: Evaluate, depth: int) -> Evaluate:
    """For a part that is the same for every item of the `each` or `where` at this depth.

    That keeps `rows | where(it.id in others | map('id'))` linear.
    """

    def evaluate_once(scope: Scope) -> Json:
        frame = scope.frames[depth]
        if (value := frame.constants.get(evaluate, UNSET)) is UNSET:
            value = frame.constants[evaluate] = evaluate(scope)
            if type(value) is list:
                frame.indexes.setdefault(id(value), None)
        return value

    return evaluate_once
