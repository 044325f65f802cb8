"""Python values on their way to the engine, as JSON. What JSON cannot hold whole is refused."""

import dataclasses
import json
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from numbers import Rational
from pathlib import PurePath
from typing import Any
from uuid import UUID

# The standard library's, because it refuses NaN where faster encoders silently write null.
_encode = json.JSONEncoder(allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode
_MOST_DIGITS = 4_000


def to_json(value: Any, place: str = "the value") -> str:
    """`place` is what an error calls the value."""
    try:
        return _encode(value)
    except TypeError:
        pass  # Only a value with something special in it pays for a walk in Python.
    try:
        return _encode(_plain(value, place))
    except RecursionError:
        raise ValueError(f"{place} holds itself, or is nested too deep") from None


def to_text(value: Any, place: str) -> str:
    """A name, a key or a label, spelt as a template in a flow would spell that value."""
    if isinstance(value, str):
        return value
    plain = _plain(value, place)
    return plain if isinstance(plain, str) else _encode(plain)


def _plain(value: Any, place: str) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, f"{place}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        named = {to_text(key, f"a key of {place}"): item for key, item in value.items()}
        if len(named) < len(value):
            raise ValueError(f"two keys of {place} are the same once they are text")
        return {name: _plain(item, f"{place}.{name}") for name, item in named.items()}
    return _plain(simpler(value, place), place)


def simpler(value: Any, place: str) -> Any:
    """What stands for a value of a type that JSON lacks. Its parts may need the same."""
    match value:
        case Enum():
            return value.value
        case Decimal() | Rational():
            return _number(value, place)
        case date() | time():
            return value.isoformat()
        case timedelta():
            seconds = Decimal(value // timedelta(microseconds=1)) / 1_000_000
            return f"{'-' * (seconds < 0)}PT{abs(seconds):f}S"
        case UUID() | PurePath():
            return str(value)
        case Set():
            # In one order always, as a repeat under a request id must send the same input.
            return sorted(value, key=lambda item: to_json(item, f"an item of {place}"))
        case bytes() | bytearray() | memoryview():
            raise TypeError(f"{place} is bytes: decode it, or send its Base64")
        case _ if isinstance(value, type):
            pass
        case _ if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        case _ if hasattr(value, "model_dump"):  # Pydantic, with no need to import it.
            return value.model_dump()
    raise TypeError(f"{place} is of type {type(value).__name__}, which JSON cannot hold")


def _number(value: Any, place: str) -> int | float:
    """A run keeps an integer exactly, and any other number as the shortest decimal of a double."""
    if isinstance(value, Decimal) and not (value.is_finite() and value.adjusted() < _MOST_DIGITS):
        raise ValueError(f"{place} is {value:.3g}, which a run cannot hold")
    if value == int(value):
        return int(value)
    if abs(value) >= 2**53 or Decimal(repr(float(value))) != value:
        raise ValueError(
            f"{place} is {value}, which has more digits than a run keeps: round it, or send text"
        )
    return float(value)
