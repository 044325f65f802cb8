"""Durations and instants, as flows write them."""

import re
from datetime import UTC, datetime, timedelta

from google.protobuf.timestamp_pb2 import Timestamp

from engine_service.core.faults import Fault, quote
from engine_service.core.values import Json, as_text
from ripresa.text import write_duration
from ripresa.v1.reason_pb2 import Reason

ZERO = timedelta()

_UNITS = {
    name: seconds
    for names, seconds in (
        ("ms millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3_600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
    )
    for name in names.split()
}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,20})?"
_PART = re.compile(rf"({_NUMBER}) *([a-z]+)")
_WORDS = re.compile(rf"(?:{_NUMBER} *[a-z]{{1,12}} *){{1,6}}")
# No years and no months: they have no fixed length. So an `m` is always minutes.
_ISO = re.compile(rf"p(?=.)(?:{_NUMBER}[wd]){{0,2}}(?:t(?:{_NUMBER}[hms]){{1,3}})?")
_SECONDS = re.compile(rf"{_NUMBER}(?:e-?[0-9]{{1,3}})?")


def read_duration(value: Json) -> timedelta:
    """Reads `90s`, `1h30m`, `2 days`, `PT90S` or a number of seconds, with or without a sign."""
    text = as_text(value)
    unsigned = text.strip().lower().removeprefix("-")
    parts = _PART.findall(unsigned) if _WORDS.fullmatch(unsigned) else []
    if _ISO.fullmatch(unsigned):
        parts = _PART.findall(unsigned.replace("t", ""))
    elif _SECONDS.fullmatch(unsigned):
        parts = [(unsigned, "s")]
    if not parts or any(unit not in _UNITS for _, unit in parts):
        raise Fault(
            Reason.REASON_FIELD_INVALID,
            f"{quote(text)} is not a duration; write it like 90s, 1h30m, 2d or PT90S",
        )
    try:
        length = timedelta(seconds=sum(float(count) * _UNITS[unit] for count, unit in parts))
    except OverflowError:
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, f"{quote(text)} is far too long") from None
    return -length if text.lstrip().startswith("-") else length


def check_duration(length: timedelta, least: timedelta, most: timedelta) -> timedelta:
    if not least <= length <= most:
        raise Fault(
            Reason.REASON_VALUE_OUT_OF_RANGE,
            f"{write_duration(length)} is not between "
            f"{write_duration(least)} and {write_duration(most)}",
        )
    return length


def read_time(value: Json) -> datetime:
    text = as_text(value)
    try:
        time = datetime.fromisoformat(text.strip().upper())
        if time.tzinfo is not None:
            return time.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise Fault(
        Reason.REASON_FIELD_INVALID,
        f"{quote(text)} is not a time with an offset; write it like 2030-01-31T09:00:00+01:00",
    )


def write_time(time: datetime, precision: str = "microseconds") -> str:
    """RFC 3339 in UTC, always of one width, so that two of them compare as text."""
    return time.isoformat(timespec=precision).replace("+00:00", "Z")


def put_time(into: Timestamp, time: datetime) -> None:
    """`FromDatetime` at a fifth of the cost, which counts as every reply holds several times."""
    into.seconds, into.nanos = int(time.timestamp() // 1), time.microsecond * 1_000
