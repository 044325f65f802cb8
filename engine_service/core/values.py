"""JSON values: reading, writing and comparing them without losing a digit or a character.

A value is never changed once it is built, so values are shared freely.
"""

import math
import re
from array import array
from itertools import accumulate
from typing import Any, TypeAlias

import msgspec
from google.protobuf.struct_pb2 import Struct, Value

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from ripresa.v1.reason_pb2 import Reason

Json: TypeAlias = Any

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode

TYPE_NAMES: dict[type, str] = {
    type(None): "null",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}
CONTAINERS = (list, dict)
NUMBERS = (int, float)
FLOW_NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)

_AS_STEPS = bytes.maketrans(b"[{]}", array("b", [1, 1, -1, -1]))
_NEITHER_BRACKET_NOR_QUOTE = bytes(set(range(256)) - set(b'[]{}"'))


def read_payload(what: str, text: bytes) -> Json:
    """Parses JSON that comes from outside the engine."""
    limits.check_size(what, len(text), limits.PAYLOAD_BYTES)
    try:
        value = decode(text)
    except RecursionError:
        raise _too_deep(what, limits.PAYLOAD_DEPTH) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Fault(Reason.REASON_PAYLOAD_INVALID, f"{what} is not valid JSON: {error}") from None
    _check_depth(what, text, limits.PAYLOAD_DEPTH)
    return value


def write_value(what: str, value: Json) -> bytes:
    """Encodes a value that the walk is about to keep or send."""
    text = encode(value)
    if len(text) > limits.STATE_DEPTH:
        limits.check_size(what, len(text), limits.STATE_BYTES)
        _check_depth(what, text, limits.STATE_DEPTH)
    return text


def _check_depth(what: str, text: bytes, limit: int) -> None:
    """On valid JSON. Going through its text is several times as fast as through its value."""
    if len(text) <= 2 * limit:
        return
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Most strings hold no bracket, and so shrink to a pair of quotes.
    marks = text.translate(_AS_STEPS, _NEITHER_BRACKET_NOR_QUOTE).replace(b'""', b"")
    steps = array("b", b"".join(marks.split(b'"')[::2]))
    if len(steps) > 2 * limit and max(accumulate(steps)) > limit:
        raise _too_deep(what, limit)


def _too_deep(what: str, limit: int) -> Fault:
    return Fault(Reason.REASON_PAYLOAD_TOO_LARGE, f"{what} is nested more than {limit} deep")


def from_struct(struct: Struct, place: str, remedy: str) -> dict[str, Json]:
    # A Struct has no order. Sorting makes every engine build the same bytes from it.
    fields = struct.fields
    return {key: from_value(fields[key], f"{place}.{key}", remedy) for key in sorted(fields)}


def from_value(value: Value, place: str, remedy: str) -> Json:
    """Reads protobuf's JSON, whose numbers are doubles. `remedy` says how to send an exact one."""
    match value.WhichOneof("kind"):
        case "string_value":
            return value.string_value
        case "number_value":
            return _from_double(value.number_value, place, remedy)
        case "bool_value":
            return value.bool_value
        case "struct_value":
            return from_struct(value.struct_value, place, remedy)
        case "list_value":
            items = enumerate(value.list_value.values)
            return [from_value(item, f"{place}[{index}]", remedy) for index, item in items]
        case _:
            return None


def _from_double(number: float, place: str, remedy: str) -> int | float:
    if not math.isfinite(number):
        raise Fault(Reason.REASON_PAYLOAD_INVALID, f"{place} is {number}, which JSON cannot hold")
    if abs(number) >= 2**53:
        raise Fault(
            Reason.REASON_PAYLOAD_INVALID,
            f"{place} is 2^53 or more, where a Struct loses digits; {remedy}",
        )
    return int(number) if number.is_integer() else number


def same(left: Json, right: Json) -> bool:
    """JSON's equality, which unlike Python's tells `true` from 1."""
    if left != right:
        return False
    if type(left) is list:
        return all(map(same, left, right))
    if type(left) is dict:
        return all(same(value, right[key]) for key, value in left.items())
    return (type(left) is bool) == (type(right) is bool)


def as_text(value: Json) -> str:
    """A value inside longer text: itself if it is text, or else its JSON."""
    return value if type(value) is str else encode(value).decode()


def describe(value: Json) -> str:
    return TYPE_NAMES[type(value)]


def read_name(value: Json) -> str:
    """Short text that the store indexes or compares: a key, a label, the name of a signal."""
    text = as_text(value)
    if not 0 < len(text) <= limits.NAME_CHARACTERS:
        message = f"it has {len(text):,} characters, and may have 1 to {limits.NAME_CHARACTERS}"
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)
    if "\0" in text:
        raise Fault(Reason.REASON_FIELD_INVALID, "it cannot hold NUL")
    return text


def read_flow_name(value: Json) -> str:
    if not FLOW_NAME.fullmatch(text := as_text(value)):
        message = f"{quote(text)} is not a flow's name: use up to 128 letters, digits, _ - ."
        raise Fault(Reason.REASON_FIELD_INVALID, message)
    return text


def write_payload(what: str, value: Json) -> bytes:
    """Encodes a value that becomes another run's input."""
    text = encode(value)
    limits.check_size(what, len(text), limits.PAYLOAD_BYTES)
    _check_depth(what, text, limits.PAYLOAD_DEPTH)
    return text


def hashable(value: Json) -> bytes:
    """Equal for values that are the `same`. Bytes, as numbers can be chosen to collide in a set."""
    return encode(_canonical(value))


def _canonical(value: Json) -> Json:
    if type(value) is list:
        return [_canonical(item) for item in value]
    if type(value) is dict:
        return {key: _canonical(value[key]) for key in sorted(value)}
    return int(value) if type(value) is float and value.is_integer() else value
