import json
from datetime import timedelta

import pytest
from google.protobuf.struct_pb2 import Struct
from hypothesis import given
from hypothesis import strategies as st

from engine_service.core.faults import Fault, short_name
from engine_service.core.paced import paced_sort
from engine_service.core.times import read_duration
from engine_service.core.values import (
    encode,
    from_struct,
    hashable,
    paced_encode,
    read_payload,
    same,
)
from ripresa.text import write_duration


@pytest.mark.parametrize(
    "text", ["90s", "1m30s", "1m 30s", "1.5m", "90", 90, 90.0, "PT90S", "pt1m30s", " 90 Seconds "]
)
def test_the_ways_to_write_a_duration(text):
    assert read_duration(text) == timedelta(seconds=90)


@pytest.mark.parametrize("text", ["", "s", "1h30", "P", "PT", "P1M", "P1Y", "1,5s", "٣s", True, []])
def test_what_is_not_a_duration(text):
    with pytest.raises(Fault, match="is not a duration"):
        read_duration(text)


@given(st.integers(-(10**11), 10**11))
def test_a_duration_reads_back_as_it_was_written(milliseconds):
    length = timedelta(milliseconds=milliseconds)
    assert read_duration(write_duration(length)) == length


@given(st.text("0123456789.-+ eptdhmswPT", max_size=30))
def test_any_text_is_a_duration_or_has_a_reason(text):
    try:
        result = read_duration(text)
    except Fault as fault:
        result = short_name(fault.reason)
    assert isinstance(result, timedelta) or result in ("field_invalid", "value_out_of_range")


@pytest.mark.parametrize(
    "text",
    [b"9007199254740993", b"-" + b"9" * 400, b"3.0", b'"a\\u0000b"', b"[" * 64 + b"]" * 64],
)
def test_a_payload_comes_back_as_it_was_sent(text):
    assert encode(read_payload("it", text)) == text


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b"NaN", "payload_invalid"),
        (b"1e999", "payload_invalid"),
        (b"9" * 5000, "payload_invalid"),
        (b'"\\ud800"', "payload_invalid"),
        (b'"\xff"', "payload_invalid"),
        (b"{} {}", "payload_invalid"),
        (b"[" * 65 + b"]" * 65, "payload_too_large"),
        (b"[" * 500_000, "payload_too_large"),
        (b'"' + b"x" * (1 << 20) + b'"', "payload_too_large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_payload_has_a_reason(text, reason):
    with pytest.raises(Fault) as raised:
        read_payload("it", text)
    assert short_name(raised.value.reason) == reason


AWKWARD = st.text('[]{}"\\n', max_size=6)


@given(
    st.lists(st.tuples(st.booleans(), AWKWARD, AWKWARD), min_size=58, max_size=68),
    st.integers(0, 100),
)
def test_only_nesting_counts_towards_the_depth_whatever_the_strings_hold(levels, siblings):
    value = 0
    for is_list, before, after in levels:
        value = [before, value, after] if is_list else {before: value, f"{before}.": after}
    text = encode([*[{}] * siblings, value])
    if 1 + len(levels) <= 64:
        assert read_payload("it", text)[-1] == value
    else:
        with pytest.raises(Fault, match="nested more than 64 deep"):
            read_payload("it", text)


def test_depth_is_counted_across_a_long_text():
    filler = ["[]", {"a": "]]"}] * 30_000
    assert read_payload("it", encode([filler, json.loads("[" * 63 + "]" * 63)]))[0] == filler
    with pytest.raises(Fault, match="nested more than 64 deep"):
        read_payload("it", encode([filler, json.loads("[" * 64 + "]" * 64)]))


def struct_of(value):
    struct = Struct()
    struct.update(value)
    return struct


scalars = st.none() | st.booleans() | st.integers(-99, 99) | st.text(max_size=3)
values = st.recursive(scalars, lambda each: st.lists(each) | st.dictionaries(st.text("ab"), each))


@given(values)
def test_a_struct_that_fits_is_never_refused(value):
    size = len(encode({"a": value}))
    assert same(from_struct(struct_of({"a": value}), "input", "", size), {"a": value})


@pytest.mark.parametrize(
    "large", [[[0] * 400] * 400, ["x" * 400] * 400, {str(n): 0 for n in range(9_000)}], ids=type
)
def test_reading_a_struct_stops_at_its_limit(large):
    struct = struct_of({"a": large, "z": float("nan")})
    with pytest.raises(Fault, match="input takes more than the limit of 1,000 bytes"):
        from_struct(struct, "input", "", 1_000)
    with pytest.raises(Fault, match=r"input\.z is nan"):
        from_struct(struct, "input", "")


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([1, {"a": 2, "b": 3}], [1.0, {"b": 3, "a": 2.0}], True),
        ([1e23], [10**23], True),
        ([1e23], [int(1e23)], False),
        ([1], [True], False),
        ({"a": None}, {"b": None}, False),
        ([1], [1, 1], False),
        ("1", 1, False),
    ],
)
def test_values_are_the_same_just_when_they_hash_alike(left, right, expected):
    assert same(left, right) is expected
    assert (hashable(left) == hashable(right)) is expected


def test_long_integers_are_written_as_any_others_are():
    value = {"a": [10**400, -(2**63) - 1, 2**63, 1.5, "x", True], "b": 7}
    assert paced_encode(value) == encode(value)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_list_is_sorted_as_python_sorts_it(reverse):
    items, key = range(20_000), lambda n: n * 7_919 % 101
    assert paced_sort(items, key, reverse) == sorted(items, key=key, reverse=reverse)
