"""Python's own types, on their way to the engine."""

import enum
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from types import MappingProxyType
from uuid import UUID

import pydantic
import pytest

from engine_service.core.times import read_duration
from ripresa.payloads import to_json

ID = "12345678-1234-5678-1234-567812345678"


class Size(enum.Enum):
    LARGE = "L"


class Order(pydantic.BaseModel):
    id: UUID


@dataclass
class Line:
    price: Decimal


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (Decimal("19.99"), 19.99),
        (Decimal("12345678901234567890.00"), 12345678901234567890),
        (Fraction(1, 8), 0.125),
        (UUID(ID), ID),
        (date(2030, 1, 31), "2030-01-31"),
        (datetime(2030, 1, 31, 9, 0, 0, 5, UTC), "2030-01-31T09:00:00.000005+00:00"),
        (time(9, 30), "09:30:00"),
        (Order(id=ID), {"id": ID}),
        (Size.LARGE, "L"),
        (PurePosixPath("a/b"), "a/b"),
        ({"b", "c", "a"}, ["a", "b", "c"]),
        ((Line(Decimal("0.1")),), [{"price": 0.1}]),
        (MappingProxyType({UUID(ID): 1, 2: None}), {ID: 1, "2": None}),
    ],
)
def test_a_value_that_json_lacks_is_sent_whole(value, sent):
    assert json.loads(to_json({"v": value})) == {"v": sent}


@pytest.mark.parametrize(
    "length", [timedelta(), timedelta(days=30), timedelta(microseconds=1), timedelta(seconds=-1.5)]
)
def test_a_timedelta_is_the_same_duration_to_the_engine(length):
    assert read_duration(json.loads(to_json(length))) == length


@pytest.mark.parametrize(
    ("value", "error", "says"),
    [
        (Decimal(1) / 3, ValueError, "more digits than a run keeps"),
        (Decimal("1234567890123456.78"), ValueError, "more digits"),
        (Decimal("1e-400"), ValueError, "more digits"),
        (Fraction(1, 3), ValueError, "more digits"),
        (Fraction(10**400, 3), ValueError, "more digits"),
        (Decimal("NaN"), ValueError, "cannot hold"),
        (Decimal("1e999999"), ValueError, "cannot hold"),
        ({UUID(ID): 1, ID: 2}, ValueError, "two keys"),
        (b"%PDF", TypeError, "Base64"),
        (object(), TypeError, "of type object"),
    ],
)
def test_what_would_be_lost_is_refused_with_its_place(value, error, says):
    with pytest.raises(error, match=says) as raised:
        to_json({"lines": [0, value]}, "input")
    assert "input.lines[1]" in str(raised.value)
