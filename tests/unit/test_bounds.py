"""No schema, expression, duration or file can take unbounded time or memory."""

import subprocess
import sys

import pytest

from engine_service.core.faults import Fault, short_name
from engine_service.core.schemas import Schema
from ripresa.v1.reason_pb2 import Reason
from tests.support.shell import ROOT


def outcome(schema, value):
    try:
        Schema(schema).check("it", value, Reason.REASON_INPUT_INVALID)
    except Fault as fault:
        return short_name(fault.reason)
    return "fits"


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {
    "d60": {}
}


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"$defs": DOUBLING, "$ref": "#/$defs/d0"}, 1, "field_invalid"),
        ({"anyOf": [{"items": {"$ref": "#"}}] * 2}, [], "field_invalid"),
        ({"$ref": "http://127.0.0.1:9/schema"}, 1, "field_invalid"),
        ({"$ref": "file:///etc/hostname"}, 1, "field_invalid"),
        ({"pattern": "((a{100}){100}){100}"}, "a", "field_invalid"),
        ({"pattern": "^(a+)+$"}, "a" * 500_000 + "!", "input_invalid"),
        ({"pattern": "[ab]*a[ab]{900}c"}, "ab" * 500_000, "payload_too_large"),
        ({"items": {"enum": [*map(str, range(5_000)), 0]}}, [0] * 400_000, "payload_too_large"),
        ({"uniqueItems": True}, [10**30 + n for n in range(30_000)], "fits"),
        ({"uniqueItems": True}, [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}], "input_invalid"),
        ({"uniqueItems": True}, [1, True], "fits"),
        (
            {"$defs": {"a": {"type": "integer"}}, "items": {"$ref": "#/$defs/a"}},
            [1] * 400_000,
            "fits",
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_schema_is_checked_in_bounded_time_or_refused(schema, value, expected):
    assert outcome(schema, value) == expected


def test_the_readers_survive_fuzzing_under_a_cap_on_memory_and_cpu():
    command = [sys.executable, "-m", "tests.support.fuzz"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    counts = [int(count) for count in done.stdout.split()]
    assert len(counts) == 6
    assert min(counts) > 20, "each reader should both accept and refuse some of the inputs"
