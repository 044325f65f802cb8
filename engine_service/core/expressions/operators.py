"""What the operators and the `is` tests mean for JSON values. None is handed a missing value."""

import math
import operator
from collections.abc import Callable

from engine_service.core import limits
from engine_service.core.expressions.scope import failed
from engine_service.core.faults import Fault
from engine_service.core.values import NUMBERS, Json, describe, same
from ripresa.v1.reason_pb2 import Reason

Binary = Callable[[Json, Json], Json]

_INTEGER_BOUND = 10**limits.INTEGER_DIGITS


def look_up(container: Json, key: Json, otherwise: Json) -> Json:
    if type(container) is dict:
        if type(key) is str:
            return container.get(key, otherwise)
        if type(key) is int:
            return container.get(str(key), otherwise)
    elif type(container) in (list, str) and type(key) is int:
        return container[key] if -len(container) <= key < len(container) else otherwise
    return otherwise


def number(value: Json) -> Json:
    """Lets through only a number that JSON can hold."""
    if type(value) is int:
        if abs(value) >= _INTEGER_BOUND:
            raise _too_many_digits()
    elif type(value) is not float or not math.isfinite(value):
        raise failed("the result is not a finite number")
    return value


def _too_many_digits() -> Fault:
    return Fault(
        Reason.REASON_PAYLOAD_TOO_LARGE, f"an integer may have {limits.INTEGER_DIGITS:,} digits"
    )


def _arithmetic(symbol: str, work_out: Binary) -> Binary:
    def apply(left: Json, right: Json) -> Json:
        if type(left) in NUMBERS and type(right) in NUMBERS:
            try:
                return number(work_out(left, right))
            except ZeroDivisionError:
                raise failed("division by zero") from None
            except OverflowError:
                raise failed("the result is not a finite number") from None
        if symbol == "+" and type(left) is type(right) is list:
            return left + right
        hint = "; `~` joins text" if symbol == "+" and str in (type(left), type(right)) else ""
        raise failed(f"`{symbol}` cannot take {describe(left)} and {describe(right)}{hint}")

    return apply


def _divide(left: Json, right: Json) -> Json:
    exact = type(left) is type(right) is int and left % right == 0
    return left // right if exact else left / right


def _power(base: Json, exponent: Json) -> Json:
    whole = type(base) is type(exponent) is int
    if whole and (abs(base).bit_length() - 1) * exponent > _INTEGER_BOUND.bit_length():
        raise _too_many_digits()
    return base**exponent


ARITHMETIC: dict[str, Binary] = {
    symbol: _arithmetic(symbol, work_out)
    for symbol, work_out in {
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        "/": _divide,
        "//": operator.floordiv,
        "%": operator.mod,
        "**": _power,
    }.items()
}


def _ordering(compare: Binary) -> Binary:
    def apply(left: Json, right: Json) -> Json:
        if (type(left) in NUMBERS and type(right) in NUMBERS) or type(left) is type(right) is str:
            return compare(left, right)
        raise failed(f"cannot put {describe(left)} and {describe(right)} in order")

    return apply


def _is_in(part: Json, whole: Json) -> bool:
    if type(whole) is list:
        return part in whole and (type(part) is str or any(same(part, item) for item in whole))
    if type(whole) in (str, dict) and type(part) is str:
        return part in whole
    raise failed(f"cannot look for {describe(part)} in {describe(whole)}")


# By the names in Jinja's tree.
COMPARISONS: dict[str, Binary] = {
    "eq": same,
    "ne": lambda left, right: not same(left, right),
    "lt": _ordering(operator.lt),
    "lteq": _ordering(operator.le),
    "gt": _ordering(operator.gt),
    "gteq": _ordering(operator.ge),
    "in": _is_in,
    "notin": lambda part, whole: not _is_in(part, whole),
}

# By the names that `selectattr` takes.
NAMED_COMPARISONS = {
    name: COMPARISONS[comparison]
    for comparison, names in {
        "eq": "== eq equalto",
        "ne": "!= ne",
        "lt": "< lt",
        "lteq": "<= le",
        "gt": "> gt",
        "gteq": ">= ge",
        "in": "in",
    }.items()
    for name in names.split()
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
    "string": lambda value: type(value) is str,
    "list": lambda value: type(value) is list,
    "mapping": lambda value: type(value) is dict,
    "odd": lambda value: type(value) is int and value % 2 == 1,
    "even": lambda value: type(value) is int and value % 2 == 0,
}
