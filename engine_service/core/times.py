"""Durations and instants, as flows write them."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from engine_service.core.faults import Fault, quote
from engine_service.core.values import Json, as_text
from ripresa.text import write_duration
from ripresa.v1.reason_pb2 import Reason

ZERO = timedelta()
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_DAY = 86_400
_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3_600),
        ("d day days", _DAY),
        ("w week weeks", 7 * _DAY),
    )
    for name in names.split()
}
_MONTHS = dict.fromkeys(("mo", "month", "months"), 1) | dict.fromkeys(
    ("y", "yr", "yrs", "year", "years"), 12
)
_MOST_CHARACTERS = 400
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+)")
_WORDS = re.compile(rf"(?:{_NUMBER} *[a-z]{{1,12}} *){{1,6}}")
_ISO = re.compile(rf"p(?=.)((?:{_NUMBER}[ymwd]){{0,4}})(?:t((?:{_NUMBER}[hms]){{1,3}}))?")
_SECONDS = re.compile(rf"{_NUMBER}(?:e-?[0-9]{{1,3}})?")
_CAPITAL_M = re.compile(r"[0-9] *M(?![A-Za-z])")
_M_AFTER_YEARS = re.compile(r"[0-9] *y[a-z]* *[0-9.]+ *m(?![a-z])")
_TIME = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)(?:[.,]([0-9]{1,30}))?"
    r" ?(Z|[+-][0-9]{2}(?::?[0-9]{2})?)?",
    re.IGNORECASE | re.ASCII,
)


class Span(NamedTuple):
    """A duration whose months and days are as long as a calendar makes them."""

    months: int
    days: int
    rest: timedelta


class AmbiguousDuration(Fault):
    """`1M`, which is a month to some and a minute to others."""


def read_duration(value: Json, *, m_is_minutes: bool = False) -> timedelta:
    """Reads `90s`, `1h30m`, `2 days`, `PT90S` or a number of seconds, with or without a sign."""
    text = as_text(value)
    span = read_span(text.replace("M", "m") if m_is_minutes else text)
    if span.months:
        raise Fault(
            Reason.REASON_FIELD_INVALID,
            f"{quote(text)} is not a duration of a fixed length; write it in days, like 30d",
        )
    return timedelta(days=span.days) + span.rest


def read_span(value: str | int | float) -> Span:
    """Reads what `read_duration` does, and also `1 month`, `2y` and `P1Y6M`."""
    text = as_text(value)
    parts = _read_parts(text)
    months = sum(float(count) * _MONTHS[unit] for count, unit in parts if unit in _MONTHS)
    if months % 1:
        raise Fault(Reason.REASON_FIELD_INVALID, f"{quote(text)} is not a whole number of months")
    lengths = [(float(count) * _UNITS[unit], unit) for count, unit in parts if unit in _UNITS]
    try:
        length = timedelta(seconds=sum(seconds for seconds, _ in lengths))
        days = int(sum(seconds for seconds, unit in lengths if _UNITS[unit] >= _DAY) // _DAY)
        sign = -1 if text.lstrip().startswith("-") else 1
        return Span(sign * int(months), sign * days, sign * (length - timedelta(days=days)))
    except OverflowError:
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, f"{quote(text)} is far too long") from None


def _read_parts(text: str) -> list[tuple[str, str]]:
    """Each count of a duration, with its unit."""
    signed, parts = text.strip(), []
    unsigned = signed[signed.startswith(("-", "+")) :].lower()
    if len(unsigned) > _MOST_CHARACTERS:
        pass
    elif _SECONDS.fullmatch(unsigned):
        parts = [(unsigned, "s")]
    elif iso := _ISO.fullmatch(unsigned):
        parts = _PART.findall(iso[1].replace("m", "mo") + (iso[2] or ""))
    elif _WORDS.fullmatch(unsigned):
        parts = _PART.findall(unsigned)
        # Beside hours or seconds, as in `1H30M`, it can only be minutes.
        if _CAPITAL_M.search(text) and not any(unit[0] in "hs" for _, unit in parts):
            raise AmbiguousDuration(
                Reason.REASON_FIELD_INVALID,
                f"in {quote(text)}, `M` could be minutes or months; write `m` or `month`",
            )
        if _M_AFTER_YEARS.search(unsigned):
            raise Fault(
                Reason.REASON_FIELD_INVALID,
                f"in {quote(text)}, `m` could be minutes or months; write `min` or `mo`",
            )
    if not parts or any(unit not in _UNITS and unit not in _MONTHS for _, unit in parts):
        raise Fault(
            Reason.REASON_FIELD_INVALID,
            f"{quote(text)} is not a duration; write it like 90s, 1h30m, 2d or PT90S",
        )
    return parts


def check_duration(length: timedelta, least: timedelta, most: timedelta) -> timedelta:
    if not least <= length <= most:
        raise Fault(
            Reason.REASON_VALUE_OUT_OF_RANGE,
            f"{write_duration(length)} is not between "
            f"{write_duration(least)} and {write_duration(most)}",
        )
    return length


def read_time(value: Json) -> datetime:
    return read_time_as_written(as_text(value)).astimezone(UTC)


def read_time_as_written(text: str) -> datetime:
    """With its own offset."""
    try:
        time = datetime.fromisoformat(text.strip()[:_MOST_CHARACTERS].upper())
        if time.tzinfo is not None:
            time.astimezone(UTC)  # Fails within a day of the first and the last year.
            return time
    except (ValueError, OverflowError):
        pass
    raise Fault(
        Reason.REASON_FIELD_INVALID,
        f"{quote(text)} is not a time with an offset; write it like 2030-01-31T09:00:00+01:00",
    )


def comparable(text: str) -> str:
    """A time in a form that sorts by its instant, to its last digit. Other text is given back.

    Dates, and times with no offset, fall among the others as if they were in UTC, but equal none.
    """
    if text[4:5] != "-" or not (found := _TIME.fullmatch(text)):
        return text
    clock, fraction, offset = found.groups("")
    if offset in ("", "Z"):
        clock = f"{clock[:10]}T{clock[11:16]}{clock[16:] or ':00'}"
    else:
        try:
            clock = datetime.fromisoformat(clock + offset.upper()).astimezone(UTC).isoformat()[:19]
        except (ValueError, OverflowError):
            return text
    # A space sorts before any further digit.
    return f"{clock}.{fraction.rstrip('0')}{' Z' if offset else ''}"


def write_time(time: datetime, precision: str = "microseconds") -> str:
    """RFC 3339 in UTC, always of one width, so that two of them compare as text."""
    return time.isoformat(timespec=precision).replace("+00:00", "Z")


def put_time(into: Timestamp, time: datetime) -> None:
    """`FromDatetime` at a fifth of the cost, which counts as every reply holds several times."""
    into.seconds, into.nanos = int(time.timestamp() // 1), time.microsecond * 1_000


def get_time(stored: Timestamp) -> datetime:
    """For what `put_time` has written. It skips the checks that make `ToDatetime` slow."""
    return EPOCH + timedelta(0, stored.seconds, stored.nanos // 1_000)
