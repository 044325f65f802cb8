"""JSON values: reading, writing and comparing them without losing a digit or a character.

A value is never changed once it is built, so values are shared freely.
"""

import math
import re
from array import array
from decimal import Decimal
from itertools import accumulate
from typing import Any, TypeAlias

import msgspec
from google.protobuf.struct_pb2 import Struct, Value

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.core.paced import paced, paced_sort
from engine_service.core.pacing import pace
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

Json: TypeAlias = Any

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode

_SMALL = 2**63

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

# From here on, floats are too far apart to hold every whole number.
LARGE_FLOAT = 2.0**53

_pack = msgspec.msgpack.Encoder().encode
_AS_STEPS = bytes.maketrans(b"[{]}", array("b", [1, 1, -1, -1]))
_NEITHER_BRACKET_NOR_QUOTE = bytes(set(range(256)) - set(b'[]{}"'))
_MARKS_AT_ONCE = 65_536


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


def paced_encode(value: Json) -> bytes:
    """`encode`, for a value that may be large.

    Writing an integer takes time in step with the square of its digits, so long ones are written
    one by one. MessagePack has no room for them, which makes it a quick way to look for any.
    """
    try:
        is_large = len(_pack(value)) > limits.KIB
    except OverflowError:
        value, is_large = _with_integers_written(value), True
    if is_large:
        pace()
    return encode(value)


def _with_integers_written(value: Json) -> Json:
    if type(value) is list:
        return [_with_integers_written(item) for item in paced(value)]
    if type(value) is dict:
        return {key: _with_integers_written(item) for key, item in paced(value.items())}
    return msgspec.Raw(encode(value)) if type(value) is int and value.bit_length() > 63 else value


def write_value(what: str, value: Json, most: int = limits.STATE_BYTES) -> bytes:
    """Encodes a value that the walk is about to keep or send."""
    is_small = type(value) is int and -_SMALL < value < _SMALL
    text = encode(value) if is_small else paced_encode(value)
    if len(text) > limits.STATE_DEPTH:
        limits.check_size(what, len(text), most)
        _check_depth(what, text, limits.STATE_DEPTH)
    return text


def _check_depth(what: str, text: bytes, limit: int) -> None:
    """On valid JSON. Going through its text is several times as fast as through its value."""
    if len(text) <= 2 * limit:
        return
    pace()
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Most strings hold no bracket, and so shrink to a pair of quotes.
    marks = text.translate(_AS_STEPS, _NEITHER_BRACKET_NOR_QUOTE).replace(b'""', b"")
    if len(marks) <= 2 * limit:
        return
    depth, is_in_string = 0, False
    for start in paced(range(0, len(marks), _MARKS_AT_ONCE)):
        pieces = marks[start : start + _MARKS_AT_ONCE].split(b'"')
        steps = array("b", b"".join(pieces[is_in_string::2]))
        depths = list(accumulate(steps, initial=depth))
        if max(depths) > limit:
            raise _too_deep(what, limit)
        depth, is_in_string = depths[-1], is_in_string ^ (len(pieces) % 2 == 0)


def _too_deep(what: str, limit: int) -> Fault:
    return Fault(Reason.REASON_PAYLOAD_TOO_LARGE, f"{what} is nested more than {limit} deep")


def from_struct(
    struct: Struct, place: str, remedy: str, most_bytes: int | None = None
) -> dict[str, Json]:
    """Reads protobuf's JSON, whose numbers are doubles. `remedy` says how to send an exact one.

    It gives up as soon as the JSON text is sure to take over `most_bytes`. That is an estimate from
    below, so whoever needs the exact limit checks the text as well.
    """
    return _StructReader(place, remedy, most_bytes).read_struct(struct)


def from_value(value: Value, place: str, remedy: str, most_bytes: int | None = None) -> Json:
    return _StructReader(place, remedy, most_bytes).read_value(value)


class _StructReader:
    def __init__(self, place: str, remedy: str, most_bytes: int | None) -> None:
        self._place = place
        self._remedy = remedy
        self._most_bytes = most_bytes
        self._bytes = 0
        # The keys that lead to the value being read. Only a message spells them out.
        self._path: list[str | int] = []

    def read_struct(self, struct: Struct) -> dict[str, Json]:
        fields = struct.fields
        self._count(len('"":,') * len(fields))
        keys = []
        for key in fields:
            self._count(len(key))
            keys.append(key)
        # A Struct has no order. Sorting makes every engine build the same bytes from it.
        return {key: self._read_at(key, fields[key]) for key in paced_sort(keys)}

    def read_value(self, value: Value) -> Json:
        self._count(1)
        match value.WhichOneof("kind"):
            case "string_value":
                self._count(len(text := value.string_value))
                return text
            case "number_value":
                return self._read_double(value.number_value)
            case "bool_value":
                return value.bool_value
            case "struct_value":
                return self.read_struct(value.struct_value)
            case "list_value":
                self._count(len(items := value.list_value.values))
                return [self._read_at(index, item) for index, item in enumerate(items)]
            case _:
                return None

    def _read_at(self, key: str | int, value: Value) -> Json:
        self._path.append(key)
        read = self.read_value(value)
        self._path.pop()
        return read

    def _read_double(self, number: float) -> int | float:
        if abs(number) < LARGE_FLOAT:
            return int(number) if number.is_integer() else number
        if math.isfinite(number):
            cause = f"2^53 or more, where a Struct loses digits; {self._remedy}"
        else:
            cause = f"{number}, which JSON cannot hold"
        path = "".join(f".{clip(key)}" if type(key) is str else f"[{key}]" for key in self._path)
        raise Fault(Reason.REASON_PAYLOAD_INVALID, f"{self._place}{path} is {cause}")

    def _count(self, size: int) -> None:
        pace()
        self._bytes += size
        if self._most_bytes is not None and self._bytes > self._most_bytes:
            message = f"{self._place} takes more than the limit of {self._most_bytes:,} bytes"
            raise Fault(Reason.REASON_PAYLOAD_TOO_LARGE, message)


def same(left: Json, right: Json) -> bool:
    """JSON's equality, which unlike Python's tells `true` from 1."""
    kind = type(left)
    if kind is not type(right):
        return kind in NUMBERS and type(right) in NUMBERS and as_written(left) == as_written(right)
    if kind not in CONTAINERS:
        return bool(left == right)
    if len(left) != len(right):
        return False
    if kind is list:
        return all(map(same, paced(left), right))
    return all(key in right and same(item, right[key]) for key, item in paced(left.items()))


def as_written(number: int | float) -> int | float:
    """Fit to compare with an integer: as a float, 1e23 is a little less than 10 ** 23."""
    if type(number) is float and abs(number) >= LARGE_FLOAT:
        return int(Decimal(repr(number)))
    return number


def as_text(value: Json) -> str:
    """A value inside longer text: itself if it is text, or else its JSON."""
    return value if type(value) is str else paced_encode(value).decode()


def as_key(value: Json) -> str:
    """What a value is put under in an object, and looked up by. `7.0` equals `7`, so is "7"."""
    is_whole = type(value) is float and value.is_integer()
    return as_text(int(as_written(value)) if is_whole else value)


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
    text = paced_encode(value)
    limits.check_size(what, len(text), limits.PAYLOAD_BYTES)
    _check_depth(what, text, limits.PAYLOAD_DEPTH)
    return text


def hashable(value: Json) -> bytes:
    """Equal for values that are the `same`. Bytes, as numbers can be chosen to collide in a set."""
    return encode(_canonical(value))


def _canonical(value: Json) -> Json:
    pace()
    kind = type(value)
    if kind is list:
        return [_canonical(item) for item in value]
    if kind is dict:
        return {key: _canonical(value[key]) for key in paced_sort(value)}
    if kind is float and value.is_integer():
        value = int(as_written(value))
    return _with_integers_written(value)
