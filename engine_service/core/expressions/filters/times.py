"""Times"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated

from dateutil.relativedelta import relativedelta

from engine_service.core.expressions.filters.registry import one_of, register
from engine_service.core.expressions.numbers import Exact, divide, exact
from engine_service.core.expressions.scope import failed
from engine_service.core.faults import Fault, quote
from engine_service.core.schedule import read_zone
from engine_service.core.times import EPOCH, ZERO, Span, read_span, read_time_as_written, write_time
from engine_service.core.values import Json

Zone = Annotated[tzinfo | None, read_zone]

_FEE = 200
# Python builds a regular expression for each format that it is to read by.
_PARSING_FEE = 2_000
_MOST_CHARACTERS = 200
_LAST_SECOND = datetime(9999, 12, 31, tzinfo=UTC).timestamp()
_MICROSECOND = timedelta(microseconds=1)
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
# Python takes any character after the date, and so would read 1701011200123 as a time in 1701.
_ISO_8601 = re.compile(r"[0-9]{4}-?(?:[0-9]{2}-?[0-9]{2}|W[0-9]{2}-?[0-9]?)(?P<clock>[T ].+)?")
_CODE = re.compile(r"%([-:]?.?)", re.DOTALL)
# Only codes that mean the same on every machine.
_READ_CODES = [*"YymdHIMSfpaAbBjz%"]
_WRITTEN_CODES = [*_READ_CODES, *"ZeuwGVFTs", ":z", "-d", "-m", "-H", "-I"]
_TIME_OF_DAY_CODES = frozenset("HIMSfz")
_MONTHS_IN = {"months": 1, "years": 12}
_UNITS = {name: name for name in ("seconds", "minutes", "hours", "days", "weeks", *_MONTHS_IN)}


def _is_date(text: str) -> bool:
    return bool(_DATE.fullmatch(text.strip()))


def _read(text: str, zone: tzinfo | None = None) -> datetime:
    """On the clock of `zone`, or else by its own offset. A date stands for its midnight."""
    if _is_date(text):
        try:
            return datetime.fromisoformat(text.strip()).replace(tzinfo=zone or UTC)
        except ValueError:
            raise failed(f"{quote(text)} is not a day of the calendar") from None
    try:
        time = read_time_as_written(text)
    except Fault as fault:
        raise failed(f"{fault.message}, or read it with `parse_time`") from None
    return time.astimezone(zone) if zone else time


@register("shift", fee=_FEE)
def _shift(value: str, by: Annotated[Span, read_span], zone: Zone = None) -> str:
    """Moved by a duration, such as `'2d'`, `'-90m'` or `'1 month'`. Days, months and years go by
    the calendar of `zone`. It gives a time in UTC, or a date for a date moved by whole days."""
    time = _read(value, zone)
    if by.months or by.days:
        time += relativedelta(months=by.months, days=by.days)
    if by.rest == ZERO and _is_date(value):
        return time.date().isoformat()
    return write_time(time.astimezone(UTC) + by.rest)


def _read_other(other: str) -> datetime:
    return _read(other)


@register("since", fee=_FEE)
def _since(
    value: str,
    other: Annotated[datetime, _read_other],
    unit: Annotated[str, one_of(_UNITS)] = "seconds",
) -> Exact:
    """How long after `other` it is, which is negative if it is before. Also in `minutes`, `hours`,
    `days` of 24 hours and `weeks`, with any fraction, and in whole `months` and `years`."""
    time = _read(value)
    if unit in _MONTHS_IN:
        passed = relativedelta(time.astimezone(other.tzinfo), other)
        return math.trunc((12 * passed.years + passed.months) / _MONTHS_IN[unit])
    return divide((time - other) // _MICROSECOND, timedelta(**{unit: 1}) // _MICROSECOND)


@register("timestamp")
def _timestamp(value: str) -> int:
    """As whole seconds since 1970."""
    return (_read(value) - EPOCH) // timedelta(seconds=1)


def _codes(format: str, known: list[str]) -> list[str]:
    if len(format) > _MOST_CHARACTERS:
        raise failed(f"a format may have {_MOST_CHARACTERS} characters")
    codes = _CODE.findall(format)
    if not codes:
        raise failed(f"{quote(format)} has no codes; write it like %Y-%m-%d %H:%M")
    for code in codes:
        if code not in known:
            raise failed(f"{quote('%' + code)} is not one of %{' %'.join(known)}")
    return codes


def _format_to_write(format: str) -> str:
    _codes(format, _WRITTEN_CODES)
    return format


def _check_minute_has_hour(codes: list[str]) -> None:
    if "M" in codes and {"H", "I", "-H", "-I"}.isdisjoint(codes):
        raise failed("`%M` is the minute, and needs an hour; the month is `%m`")


def _check_format_to_write(given: dict[str, Json]) -> None:
    """A minute may stand alone, but beside a day or a year it was meant for the month."""
    if type(format := given.get("format")) is str:
        codes = _CODE.findall(format)
        if not {"Y", "y", "d", "-d"}.isdisjoint(codes):
            _check_minute_has_hour(codes)


@register("date", fee=_FEE, check=_check_format_to_write)
def _date(
    value: str, format: Annotated[str, _format_to_write] = "%Y-%m-%d", zone: Zone = None
) -> str:
    """Written by a [format](expressions.md#times), on the clock of `zone` or by its own offset."""
    time = _read(value, zone)

    def write(code: re.Match[str]) -> str:
        match code[1]:
            case "s":
                return str(_timestamp(time.isoformat()))
            case ":z":
                return time.isoformat(timespec="seconds")[len("2030-01-31T09:00:00") :]
            case "F":
                return time.date().isoformat()
            case "Y" | "G":
                return time.strftime(code[0]).zfill(4)
            case _:
                return time.strftime(code[0])

    return _CODE.sub(write, format)


def _format_to_read(format: str) -> str:
    codes = [code for code in _codes(format, _READ_CODES) if code != "%"]
    if len(set(codes)) < len(codes):
        raise failed(f"{quote(format)} has a code twice")
    if "Y" not in codes and "y" not in codes:
        raise failed(f"{quote(format)} has no year, `%Y`")
    if ("I" in codes) != ("p" in codes):
        raise failed("`%I` and `%p` go together; `%H` is the hour from 00 to 23")
    _check_minute_has_hour(codes)
    return format


def _has_time_of_day(format: str) -> bool:
    return not _TIME_OF_DAY_CODES.isdisjoint(_CODE.findall(format))


def _check_zone_is_known(given: dict[str, Json]) -> None:
    format, has_zone = given.get("format"), given.get("zone") is not None
    if type(format) is str and _has_time_of_day(format) and "%z" not in format and not has_zone:
        raise _no_zone()


def _no_zone() -> Fault:
    return failed("the time has no offset; say where it is, as in `zone='UTC'`")


@register("parse_time", fee=_PARSING_FEE, check=_check_zone_is_known)
def _parse_time(
    value: str | int | float,
    format: Annotated[str | None, _format_to_read] = None,
    zone: Zone = None,
) -> str:
    """The time, in UTC, that text spells by a [format](expressions.md#times) or by ISO 8601, or
    that a number of seconds since 1970 does. One with no offset needs a `zone`. A date stays a
    date, unless it is given a `zone` to have its midnight in."""
    if not isinstance(value, str):
        if format is None:
            if abs(value) > _LAST_SECOND:
                raise failed("a number must be seconds since 1970, not milliseconds")
            return write_time(EPOCH + round(exact(value) * 1_000_000) * _MICROSECOND)
        value = str(value)
    time, has_time_of_day = _parse(value.strip(), format)
    if time.tzinfo is None:
        if zone is None:
            if has_time_of_day:
                raise _no_zone()
            return time.date().isoformat()
        time = time.replace(tzinfo=zone)
    return write_time(time.astimezone(UTC))


def _parse(text: str, format: str | None) -> tuple[datetime, bool]:
    """Also gives whether the text has a time of day."""
    with suppress(ValueError):
        if len(text) <= _MOST_CHARACTERS and format:
            return datetime.strptime(text, format), _has_time_of_day(format)  # noqa: DTZ007
        if len(text) <= _MOST_CHARACTERS and (found := _ISO_8601.fullmatch(text.upper())):
            return datetime.fromisoformat(found[0]), bool(found["clock"])
    wanted = f"of the form {quote(format)}" if format else "in ISO 8601; give its format"
    raise failed(f"{quote(text)} is not a time {wanted}")
