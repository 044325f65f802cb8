"""Arithmetic on numbers as they were written.

A value holds an integer or a float. A float stands for the shortest decimal that reads back as it,
which is the one that was written if that had up to 15 digits. Arithmetic takes that decimal as a
fraction, and hands exact fractions from one operator to the next, so that `x / 3 * 3` is `x`. The
last one is rounded to a float by `plain`. No fraction is ever put in a list, an object or a text.
"""

import decimal
import math
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import reduce

from engine_service.core import limits
from engine_service.core.expressions.scope import Scope, failed
from engine_service.core.faults import Fault
from engine_service.core.values import NUMBERS, Json
from ripresa.v1.reason_pb2 import Reason

Exact = int | Fraction
Number = int | float | Fraction
NUMBER_TYPES = (int, float, Fraction)

_INTEGER_BOUND = 10**limits.INTEGER_DIGITS
# Room for any float. A fraction that outgrows it is rounded, or each step would take longer.
_FRACTION_BITS = 1_200
_FRACTION_WORK = 64
_POWER_WORK = 2_000
_SUMS = decimal.Context(prec=limits.INTEGER_DIGITS)
_POWERS = decimal.Context(prec=40)


def exact(number: Number) -> Exact:
    if isinstance(number, float):
        return Fraction(*Decimal(repr(number)).as_integer_ratio())
    return number


def plain(value: Json) -> Json:
    return value.numerator / value.denominator if type(value) is Fraction else value


def checked(number: Json) -> Json:
    """Lets through only a number that JSON can hold."""
    if type(number) is int:
        if abs(number) >= _INTEGER_BOUND:
            raise _too_many_digits()
        return number
    if type(number) is Fraction and _bits(number) < sys.float_info.max_exp:
        return number
    try:
        rounded = float(number)
    except OverflowError:
        raise _not_finite() from None
    if not math.isfinite(rounded):
        raise _not_finite()
    return rounded if type(number) is Fraction and _bits(number) > _FRACTION_BITS else number


def calculate(scope: Scope, symbol: str, left: Number, right: Number) -> Json:
    left, right = exact(left), exact(right)
    is_whole = type(left) is type(right) is int
    work = _POWER_WORK if symbol == "**" and not is_whole else _FRACTION_WORK
    scope.charge(work + (_bits(left) + _bits(right)) // 4)
    try:
        result = _OPERATIONS[symbol](left, right)
    except ZeroDivisionError:
        raise failed("division by zero") from None
    except decimal.DecimalException:
        raise _not_finite() from None
    if type(result) is int and not is_whole:
        result = Fraction(result)
    if symbol == "**":
        scope.weigh(result)
    return checked(result)


def total(blocks: Iterable[Sequence[Json]]) -> Json:
    whole, rest = 0, None
    for block in blocks:
        kinds = set(map(type, block))
        if not kinds.issubset(NUMBERS):
            raise failed("the items must be numbers")
        if float in kinds:
            decimals = (Decimal(repr(item)) for item in block if type(item) is float)
            rest = reduce(_SUMS.add, decimals, rest or Decimal())
            block = [item for item in block if type(item) is int]
        whole += sum(block)
    return checked(whole if rest is None else whole + Fraction(rest))


def divide(left: Exact, right: Exact) -> Exact:
    if type(left) is type(right) is int and left % right == 0:
        return left // right
    return Fraction(left, right)


def _power(base: Exact, exponent: Exact) -> Exact | float:
    if type(base) is type(exponent) is int and exponent >= 0:
        if (abs(base).bit_length() - 1) * exponent > _INTEGER_BOUND.bit_length():
            raise _too_many_digits()
        return int(base**exponent)
    if exponent.denominator == 1 and _bits(base) * abs(int(exponent)) <= _FRACTION_BITS:
        return Fraction(base) ** int(exponent)
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    rounded = (_POWERS.divide(each.numerator, each.denominator) for each in (base, exponent))
    return float(_POWERS.power(*rounded))


_OPERATIONS: dict[str, Callable[[Exact, Exact], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": _power,
}
SYMBOLS = tuple(_OPERATIONS)
# These need no checks on integers of up to 64 bits, unless the second is zero.
QUICK = {symbol: work_out for symbol, work_out in _OPERATIONS.items() if symbol != "**"}


def _bits(number: Exact) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _not_finite() -> Fault:
    return failed("the result is not a finite number")


def _too_many_digits() -> Fault:
    message = f"an integer may have {limits.INTEGER_DIGITS:,} digits"
    return Fault(Reason.REASON_PAYLOAD_TOO_LARGE, message)
