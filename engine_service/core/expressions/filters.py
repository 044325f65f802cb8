"""The filters. A filter's annotations are its rules: a value of another type is refused."""

import base64
import inspect
import math
import types
import typing
import urllib.parse
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from typing import TypeVar

from engine_service.core import limits
from engine_service.core.expressions import operators
from engine_service.core.expressions.scope import Missing, check_room, failed, too_much_work
from engine_service.core.faults import Fault, quote
from engine_service.core.times import read_duration, read_time, write_time
from engine_service.core.values import (
    NUMBERS,
    Json,
    as_text,
    describe,
    encode,
    hashable,
    read_payload,
)
from ripresa.v1.reason_pb2 import Reason

# What a filter is charged for each byte of its operands.
FREE, NATIVE, PER_ITEM = 0, 1, 8


class Absent(Exception):
    """Carries a `Missing` out of the middle of a filter, to be its result."""


class Filter:
    def __init__(self, name: str, function: Callable[..., Json], cost: int) -> None:
        self.name = name
        self.cost = cost
        self.signature = inspect.signature(function)
        self.summary = function.__doc__
        self._function = function
        self._accepted = [_types(each.annotation) for each in self.signature.parameters.values()]

    def __call__(self, *operands: Json) -> Json:
        for operand, accepted in zip(operands, self._accepted, strict=True):
            if accepted and type(operand) not in accepted:
                raise failed(f"`{self.name}` cannot take {describe(operand)}")
        try:
            return self._function(*operands)
        except Absent as absent:
            return absent.args[0]
        except Fault as fault:
            too_large = fault.reason == Reason.REASON_PAYLOAD_TOO_LARGE
            raise fault if too_large else failed(f"`{self.name}`: {fault.message}") from None
        except (ValueError, ArithmeticError):
            raise failed(f"`{self.name}` cannot take {quote(as_text(operands[0]))}") from None


def _types(annotation: Json) -> set[type]:
    if annotation is Json:
        return set()
    union = isinstance(annotation, types.UnionType)
    choices = typing.get_args(annotation) if union else [annotation]
    return {typing.get_origin(choice) or choice for choice in choices}


FILTERS: dict[str, Filter] = {}
F = TypeVar("F", bound=Callable[..., Json])


def _filter(*names: str, cost: int = NATIVE) -> Callable[[F], F]:
    def register(function: F) -> F:
        FILTERS.update({name: Filter(name, function, cost) for name in names})
        return function

    return register


# Text


@_filter("lower")
def _lower(value: str) -> str:
    """In lower case."""
    return value.lower()


@_filter("upper")
def _upper(value: str) -> str:
    """In upper case."""
    return value.upper()


@_filter("capitalize")
def _capitalize(value: str) -> str:
    """The first letter in upper case, and the rest in lower."""
    return value.capitalize()


@_filter("trim")
def _trim(value: str) -> str:
    """Without the white space at either end."""
    return value.strip()


@_filter("startswith")
def _startswith(value: str, prefix: str) -> bool:
    """Whether the text begins so."""
    return value.startswith(prefix)


@_filter("endswith")
def _endswith(value: str, suffix: str) -> bool:
    """Whether the text ends so."""
    return value.endswith(suffix)


@_filter("replace")
def _replace(value: str, old: str, new: str) -> str:
    """With every `old` replaced."""
    check_room(len(value) + value.count(old) * (len(new) - len(old)))
    return value.replace(old, new)


@_filter("split")
def _split(value: str, separator: str | None = None) -> list[str]:
    """A list of the parts between separators, or between runs of white space."""
    return value.split(separator)


@_filter("string")
def _string(value: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return as_text(value)


@_filter("urlencode", cost=PER_ITEM)
def _urlencode(value: Json) -> str:
    """Percent-encoded, `/` included."""
    return urllib.parse.quote(as_text(value), safe="")


@_filter("b64encode")
def _b64encode(value: str) -> str:
    """The Base64 of its UTF-8."""
    return base64.b64encode(value.encode()).decode()


# Lists and objects


@_filter("length", "count", cost=FREE)
def _length(value: str | list[Json] | dict[str, Json]) -> int:
    """How many characters, items or keys."""
    return len(value)


@_filter("first", cost=FREE)
def _first(value: str | list[Json]) -> Json:
    """The first item. Missing if there is none."""
    return value[0] if value else Missing("the first of no items")


@_filter("last", cost=FREE)
def _last(value: str | list[Json]) -> Json:
    """The last item. Missing if there is none."""
    return value[-1] if value else Missing("the last of no items")


@_filter("reverse")
def _reverse(value: str | list[Json]) -> Json:
    """Back to front."""
    return value[::-1]


@_filter("keys")
def _keys(value: dict[str, Json]) -> list[str]:
    """An object's keys."""
    return list(value)


@_filter("values")
def _values(value: dict[str, Json]) -> list[Json]:
    """An object's values."""
    return list(value.values())


@_filter("list", cost=FREE)
def _list(value: list[Json]) -> list[Json]:
    """The list as it is, for those used to writing `| list` after `map`."""
    return value


def _pluck(items: list[Json], attribute: str | None) -> list[Json]:
    if attribute is None:
        return items
    absent = Missing(f"an item's {attribute}")
    for key in attribute.split(".", limits.STATE_DEPTH):
        items = [operators.look_up(item, key, absent) for item in items]
    return items


def _pluck_all(items: list[Json], attribute: str | None) -> list[Json]:
    plucked = _pluck(items, attribute)
    for item in plucked:
        if type(item) is Missing:
            raise Absent(item)
    return plucked


def _in_order(items: list[Json]) -> list[Json]:
    kinds = set(map(type, items))
    if not (kinds <= {*NUMBERS} or kinds == {str}):
        raise failed("the items must be all numbers or all text")
    return items


@_filter("map", cost=PER_ITEM)
def _map(value: list[Json], attribute: str) -> list[Json]:
    """Each item's `attribute`, which may be a path such as `a.b`."""
    return _pluck_all(value, attribute)


@_filter("selectattr", cost=PER_ITEM)
def _selectattr(value: list[Json], attribute: str, test: str = "", other: Json = None) -> Json:
    """The items whose `attribute` is true, or passes `==`, `!=`, `<`, `<=`, `>`, `>=` or `in`."""
    if test and test not in operators.NAMED_COMPARISONS:
        raise failed(f"the test must be one of {', '.join(operators.NAMED_COMPARISONS)}")
    # Every item may look through the whole of `other`.
    if len(value) * len(encode(other)) > limits.VISIT_WORK:
        raise too_much_work()
    passes = operators.NAMED_COMPARISONS.get(test, lambda found, _: found)
    pairs = zip(value, _pluck(value, attribute), strict=True)
    return [item for item, found in pairs if type(found) is not Missing and passes(found, other)]


@_filter("join", cost=PER_ITEM)
def _join(value: list[Json], separator: str = "", attribute: str | None = None) -> str:
    """The items as one text."""
    check_room(len(value) * len(separator))
    return separator.join(map(as_text, _pluck_all(value, attribute)))


@_filter("sort", cost=PER_ITEM)
def _sort(value: list[Json], reverse: bool = False, attribute: str | None = None) -> list[Json]:
    """In order. Text sorts by code point, so upper case comes first."""
    keys = _in_order(_pluck_all(value, attribute))
    return [value[at] for at in sorted(range(len(value)), key=keys.__getitem__, reverse=reverse)]


@_filter("unique", cost=PER_ITEM)
def _unique(value: list[Json]) -> list[Json]:
    """Without repeats, in order of first appearance."""
    return list({hashable(item): item for item in value}.values())


@_filter("min", cost=PER_ITEM)
def _min(value: list[Json]) -> Json:
    """The least. Missing for an empty list."""
    return min(_in_order(value), default=Missing("the least of no items"))


@_filter("max", cost=PER_ITEM)
def _max(value: list[Json]) -> Json:
    """The greatest. Missing for an empty list."""
    return max(_in_order(value), default=Missing("the greatest of no items"))


@_filter("sum", cost=PER_ITEM)
def _sum(value: list[Json], attribute: str | None = None) -> Json:
    """The total of a list of numbers."""
    items = _pluck_all(value, attribute)
    if not set(map(type, items)) <= {*NUMBERS}:
        raise failed("the items must be numbers")
    return operators.number(sum(items))


# Numbers


@_filter("abs")
def _abs(value: int | float) -> int | float:
    """Without its sign."""
    return abs(value)


@_filter("int")
def _int(value: str | int | float) -> Json:
    """A whole number, cut towards zero. Text that is no whole number fails."""
    return operators.number(int(value))


@_filter("float")
def _float(value: str | int | float) -> Json:
    """A decimal number. Text that is no number fails."""
    return operators.number(float(value))


_ROUNDINGS = {"common": ROUND_HALF_UP, "ceil": ROUND_CEILING, "floor": ROUND_FLOOR}
_EXACT = Context(prec=2 * limits.INTEGER_DIGITS)


@_filter("round")
def _round(value: int | float, precision: int = 0, method: str = "common") -> Json:
    """Rounds the digits as written, so 2.675 gives 2.68. `method` may be `ceil` or `floor`."""
    if method not in _ROUNDINGS or abs(precision) > 20:
        raise failed("the precision is from -20 to 20, and the method common, ceil or floor")
    rounded = Decimal(repr(value)).quantize(
        Decimal(1).scaleb(-precision), _ROUNDINGS[method], _EXACT
    )
    return operators.number(
        int(rounded) if type(value) is int or precision <= 0 else float(rounded)
    )


# JSON and time


@_filter("tojson")
def _tojson(value: Json) -> str:
    """As JSON text."""
    return encode(value).decode()


@_filter("fromjson", cost=PER_ITEM)
def _fromjson(value: str) -> Json:
    """The value that JSON text spells."""
    return read_payload("the text", value.encode())


@_filter("shift")
def _shift(value: str, by: str | int | float) -> str:
    """An RFC 3339 time moved by a duration, such as `'2d'` or `'-90m'`, in UTC."""
    return write_time(read_time(value) + read_duration(by))


@_filter("timestamp")
def _timestamp(value: str) -> int:
    """An RFC 3339 time as whole seconds since 1970."""
    return math.floor(read_time(value).timestamp())
