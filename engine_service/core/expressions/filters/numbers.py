"""Numbers"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated

from msgspec import UNSET

from engine_service.core.expressions.filters.registry import one_of, register
from engine_service.core.expressions.numbers import Exact, Number, checked, exact
from engine_service.core.expressions.scope import check_room, failed
from engine_service.core.values import Json

_FEE = 64
_MOST_PLACES = 20


def _half_away_from_zero(number: Exact) -> int:
    size = (2 * abs(number.numerator) + number.denominator) // (2 * number.denominator)
    return size if number >= 0 else -size


_ROUNDINGS: dict[str, Callable[[Exact], int]] = {
    "common": _half_away_from_zero,
    "even": round,
    "ceil": math.ceil,
    "floor": math.floor,
}


def _read_precision(precision: int) -> int:
    if abs(precision) > _MOST_PLACES:
        raise failed(f"the precision is from -{_MOST_PLACES} to {_MOST_PLACES}")
    return precision


def _read_places(places: int) -> int:
    if not 0 <= places <= _MOST_PLACES:
        raise failed(f"the places are from 0 to {_MOST_PLACES}")
    return places


@register("abs")
def _abs(value: Number) -> Number:
    """Without its sign."""
    return value if value > 0 else 0 - value


@register("int", gives=int)
def _int(value: str | Number | bool | None, default: Json = UNSET) -> Json:
    """A whole number, cut towards zero. Text that is no whole number fails. With a `default`,
    `'2.5'` gives 2, and `null` or text that is no number gives `default`."""
    if value is not None and not isinstance(value, str):
        return checked(int(exact(value)))
    try:
        return checked(int(value or ""))
    except ValueError:
        if default is UNSET:
            raise
    return default if (number := _float(value, None)) is None else _int(number)


@register("float", gives=float)
def _float(value: str | Number | bool | None, default: Json = UNSET) -> Json:
    """A decimal number. `null`, or text that is no number, fails or gives `default`."""
    try:
        if math.isfinite(number := float("" if value is None else value)):
            return number
        raise ValueError(value)
    except ValueError:
        if default is UNSET:
            raise
    return default


@register("round", fee=_FEE)
def _round(
    value: Number,
    precision: Annotated[int, _read_precision] = 0,
    method: Annotated[str, one_of({name: name for name in _ROUNDINGS})] = "common",
) -> int | Fraction:
    """To `precision` decimal places. A half goes away from zero, so 2.675 gives 2.68. `method` may
    be `even` (a half goes to the even digit), `ceil` or `floor`."""
    if type(value) is int and precision >= 0:
        return value
    to_whole, scale = _ROUNDINGS[method], 10 ** abs(precision)
    if precision > 0:
        rounded: Exact = Fraction(to_whole(exact(value) * scale), scale)
    else:
        rounded = to_whole(Fraction(exact(value), scale)) * scale
    checked(rounded)
    return rounded


@register("fixed", fee=_FEE)
def _fixed(
    value: Number, places: Annotated[int, _read_places] = 2, point: str = ".", thousands: str = ""
) -> str:
    """Text with just so many decimal places, rounded as `round` does: `1250.5 | fixed(2, ',', '.')`
    gives `1.250,50`."""
    units = _half_away_from_zero(exact(value) * 10**places)
    whole, rest = divmod(abs(units), 10**places)
    grouped = f"{'-' if units < 0 else ''}{whole:,}"
    check_room(grouped.count(",") * len(thousands))
    return grouped.replace(",", thousands) + (f"{point}{rest:0{places}}" if places else "")
