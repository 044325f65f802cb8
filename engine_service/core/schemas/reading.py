"""Reads a schema out of a graph."""

import math
from decimal import Decimal

from google.protobuf.struct_pb2 import Struct, Value

from engine_service.core.paced import paced_sort
from engine_service.core.pacing import pace
from engine_service.core.schemas.parts import BOUNDS, below, unusable
from engine_service.core.values import Json


def read_schema(struct: Struct, place: str = "") -> dict[str, Json]:
    """Like `from_struct`, but a bound may be 2^53 or more, as that of a 64-bit integer is."""
    fields = struct.fields
    return {key: _read(fields[key], below(place, key), key) for key in paced_sort(fields)}


def _read(value: Value, place: str, key: str) -> Json:
    pace()
    match value.WhichOneof("kind"):
        case "struct_value":
            return read_schema(value.struct_value, place)
        case "list_value":
            items = enumerate(value.list_value.values)
            return [_read(item, below(place, index), key) for index, item in items]
        case "number_value":
            return _number(value.number_value, place, key)
        case "string_value":
            return value.string_value
        case "bool_value":
            return value.bool_value
        case _:
            return None


def _number(number: float, place: str, key: str) -> int | float:
    if not math.isfinite(number):
        raise unusable(place, f"JSON cannot hold {number}")
    if abs(number) < 2**53:
        return int(number) if number.is_integer() else number
    if key not in (*BOUNDS, "default", "examples", "example"):
        raise unusable(place, "a number of 2^53 or more loses digits in a graph; make it text")
    if abs(number) in (2**63, 2**64):
        # The largest 64-bit integers are one less than these, and arrive rounded up.
        return int(number) - (key == "maximum" and number > 0)
    return int(Decimal(repr(number)))
