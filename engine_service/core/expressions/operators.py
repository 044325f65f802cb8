"""What the operators and the `is` tests mean for JSON values. None is handed a missing value."""

import operator
from collections.abc import Callable

from engine_service.core.expressions import numbers, substrings
from engine_service.core.expressions.numbers import NUMBER_TYPES
from engine_service.core.expressions.patterns import read_pattern
from engine_service.core.expressions.scope import Items, Scope, check_room, failed
from engine_service.core.faults import Fault, quote
from engine_service.core.paced import paced
from engine_service.core.times import comparable
from engine_service.core.values import (
    CONTAINERS,
    LARGE_FLOAT,
    NUMBERS,
    Json,
    as_key,
    as_written,
    describe,
    hashable,
    same,
)
from ripresa.text import did_you_mean

Binary = Callable[[Scope, Json, Json], Json]

_SMALL = 2**63
_TIME_WORK = 32


def _arithmetic(symbol: str) -> Binary:
    quick = numbers.QUICK.get(symbol)

    def apply(scope: Scope, left: Json, right: Json) -> Json:
        is_whole = type(left) is type(right) is int
        if is_whole and quick and right and -_SMALL < left < _SMALL and -_SMALL < right < _SMALL:
            return quick(left, right)
        if type(left) in NUMBER_TYPES and type(right) in NUMBER_TYPES:
            return numbers.calculate(scope, symbol, left, right)
        if symbol == "+" and type(left) is type(right) is list:
            check_room(scope.weigh(left) + scope.weigh(right) - 1)
            return left + right
        raise _cannot_calculate(symbol, numbers.plain(left), numbers.plain(right))

    return apply


def _cannot_calculate(symbol: str, left: Json, right: Json) -> Fault:
    hints: dict[tuple[str, type], str] = {
        ("+", str): "; `~` joins text, `float` reads a number from it, and `shift` moves a time",
        ("-", str): "; `shift` moves a time, and `since` gives the difference of two",
        ("%", str): "; join text with `~`, and write a number with `fixed`",
        ("+", dict): "; `merge` joins objects",
    }
    hint = hints.get((symbol, type(left))) or hints.get((symbol, type(right)), "")
    return failed(f"`{symbol}` cannot take {describe(left)} and {describe(right)}{hint}")


ARITHMETIC = {symbol: _arithmetic(symbol) for symbol in numbers.SYMBOLS}


def text_key(scope: Scope, text: str) -> str:
    """What text is compared by: itself, unless it is a time."""
    if (key := comparable(text)) is not text:
        scope.charge(_TIME_WORK)
    return key


def identity(scope: Scope, value: Json) -> str | bytes:
    """Equal for values that are `==`, and fit to go in a set."""
    if type(value) is str:
        return text_key(scope, value)
    scope.charge(4 * len(key := hashable(value)))
    return key


def _equal(scope: Scope, left: Json, right: Json) -> bool:
    kind = type(left)
    if kind is str and type(right) is str:
        if len(left) == len(right):
            scope.charge(len(left))
        return left == right or text_key(scope, left) == text_key(scope, right)
    if kind in CONTAINERS and type(right) is kind and len(left) == len(right):
        scope.weigh(left)
    return same(left, right)


def _ordering(compare: Callable[[Json, Json], bool]) -> Binary:
    def apply(scope: Scope, left: Json, right: Json) -> bool:
        if type(left) in NUMBERS and type(right) in NUMBERS:
            if type(left) is type(right):
                return compare(left, right)
            return compare(as_written(left), as_written(right))
        if type(left) is type(right) is str:
            scope.charge(min(len(left), len(right)))
            return compare(text_key(scope, left), text_key(scope, right))
        raise failed(f"cannot put {describe(left)} and {describe(right)} in order")

    return apply


def _is_in(scope: Scope, part: Json, whole: Json) -> bool:
    if type(whole) is list:
        return _is_in_list(scope, part, whole)
    if type(part) not in CONTAINERS and type(whole) is dict:
        scope.weigh(part)
        return as_key(part) in whole
    if type(part) is str and type(whole) is str:
        scope.weigh(whole)
        return substrings.has(whole, part)
    raise failed(f"cannot look for {describe(part)} in {describe(whole)}")


def _is_in_list(scope: Scope, part: Json, whole: list[Json]) -> bool:
    if scope.frames and any(id(whole) in frame.indexes for frame in scope.frames):
        scope.weigh(part)
        return identity(scope, part) in index_of(scope, whole)
    scope.weigh(whole)
    if type(part) is str:
        if (key := text_key(scope, part)) is part:
            return part in whole
        return any(type(item) is str and text_key(scope, item) == key for item in paced(whole))
    if type(part) in NUMBERS and abs(part) < LARGE_FLOAT and part not in whole:
        return False
    return any(same(part, item) for item in paced(whole))


def index_of(scope: Scope, whole: list[Json]) -> set[str | bytes]:
    """A list that is the same for every item of an `each` or a `where` is indexed only once."""
    kept = next((frame.indexes for frame in scope.frames if id(whole) in frame.indexes), {})
    if (index := kept.get(id(whole))) is None:
        scope.weigh(whole)
        index = kept[id(whole)] = {identity(scope, item) for item in Items(scope, whole)}
    return index


# By the names in Jinja's tree.
COMPARISONS: dict[str, Binary] = {
    "eq": _equal,
    "ne": lambda scope, left, right: not _equal(scope, left, right),
    "lt": _ordering(operator.lt),
    "lteq": _ordering(operator.le),
    "gt": _ordering(operator.gt),
    "gteq": _ordering(operator.ge),
    "in": _is_in,
    "notin": lambda scope, part, whole: not _is_in(scope, part, whole),
}


def _is_matching(scope: Scope, text: Json, pattern: Json) -> bool:
    if type(text) is not str or type(pattern) is not str:
        raise failed(f"`matching` cannot take {describe(text)} and {describe(pattern)}")
    scope.weigh(text)
    return any(read_pattern(pattern).matches(scope, text.encode()))


# The tests that take an argument, as in `x is divisibleby 3` and `select('>', 3)`.
RELATIONS: dict[str, Binary] = {
    name: COMPARISONS[comparison]
    for comparison, names in {
        "eq": "== eq equalto",
        "ne": "!= ne",
        "lt": "< lt lessthan",
        "lteq": "<= le",
        "gt": "> gt greaterthan",
        "gteq": ">= ge",
        "in": "in",
    }.items()
    for name in names.split()
} | {
    "divisibleby": lambda scope, left, right: ARITHMETIC["%"](scope, left, right) == 0,
    "matching": _is_matching,
}

TESTS: dict[str, Callable[[Json], bool]] = {
    "defined": lambda _: True,
    "undefined": lambda _: False,
    "none": lambda value: value is None,
    "null": lambda value: value is None,
    "true": lambda value: value is True,
    "false": lambda value: value is False,
    "boolean": lambda value: type(value) is bool,
    "number": lambda value: type(value) in NUMBERS,
    "integer": lambda value: type(value) is int,
    "float": lambda value: type(value) is float,
    "string": lambda value: type(value) is str,
    "list": lambda value: type(value) is list,
    "mapping": lambda value: type(value) is dict,
    "sequence": lambda value: type(value) in (str, list, dict),
    "odd": lambda value: type(value) in NUMBERS and value % 2 == 1,
    "even": lambda value: type(value) in NUMBERS and value % 2 == 0,
}


def no_such_test(name: str) -> str:
    known = [*TESTS, *RELATIONS]
    hints = {
        "sameas": "; write `is true`, `is false`, `is null` or `==`",
        "iterable": "; write `is sequence` or `is list`",
        "empty": "; write `x | length == 0`",
        "not in": "; use `rejectattr` or `reject` with `in`",
    }
    hint = hints.get(name) or did_you_mean(name, known) or f"; there are: {', '.join(known)}"
    return f"no test {quote(name)}{hint}"
