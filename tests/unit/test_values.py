from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_service.core.faults import Fault, short_name
from engine_service.core.times import read_duration
from engine_service.core.values import encode, read_payload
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
