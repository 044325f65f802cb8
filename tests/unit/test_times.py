"""Times in expressions."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from engine_service.core.expressions import expression
from engine_service.core.times import AmbiguousDuration, read_duration
from tests.support.expressions import assert_gives, failure_of, value_of

TIMES = {
    "early": "2030-01-01T10:00:00+02:00",
    "same": "2030-01-01 08:00z",
    "late": "2030-01-01T09:00:00Z",
    "nanos": "2030-01-01T09:00:00.000000001Z",
    "spring": "2030-03-30T02:30:00+01:00",
    "autumn": "2030-10-27T02:30:00+01:00",
}
ROME = "'Europe/Rome'"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "[input.early == input.same, input.early in [input.same], input.late < input.nanos]",
            [True] * 3,
        ),
        ("[input.late, input.early] | min", TIMES["early"]),
        ("[input.early, input.late, input.same] | unique | length", 2),
        (
            "[[input.late], [input.same], [input.early]] | groupby(0) | each(it.list | length)",
            [2, 1],
        ),
        ("[input.early, input.late] | where(it in [input.same])", [TIMES["early"]]),
        ("[input.late, input.early] | select('<', '2030-01-01T08:30:00Z')", [TIMES["early"]]),
        (
            "[input.late > '2030-01-01', input.late < '2030-01-02', "
            "input.early < '2030-01-01 09:00']",
            [True] * 3,
        ),
        (
            "['1mo', '-2 months', '1y1d', 'P1Y2M', '+1w'] | each('2030-01-31' | shift(it))",
            ["2030-02-28", "2029-11-30", "2031-02-01", "2031-03-31", "2030-02-07"],
        ),
        (
            "['2030-01-31' | shift('36h'), '2030-01-31' | shift('1.5d')]",
            ["2030-02-01T12:00:00.000000Z"] * 2,
        ),
        (f"'2030-01-31' | shift('9h', {ROME})", "2030-01-31T08:00:00.000000Z"),
        ("'2030-03-01T00:00:00+01:00' | shift('1 month')", "2030-03-31T23:00:00.000000Z"),
        ("now | shift('1H30M')", "2030-01-01T01:30:00.000000Z"),
        (f"input.spring | shift('1d', {ROME}) | date('%d %H:%M%:z', {ROME})", "31 03:30+02:00"),
        (f"input.spring | shift('2d', {ROME}) | since(input.spring, 'hours')", 47),
        (f"input.spring | shift('48h', {ROME}) | since(input.spring, 'hours')", 48),
        (f"input.autumn | shift('1m', {ROME}) | since(input.autumn)", 60),
        (
            "input.early | date('%a %-d %b %Y, %-I:%M %p %z, 100%%')",
            "Tue 1 Jan 2030, 10:00 AM +0200, 100%",
        ),
        (
            f"input.early | date('%F %T %Z %s week %V', {ROME})",
            "2030-01-01 09:00:00 CET 1893484800 week 01",
        ),
        ("['2030-01-31' | date('%d', 'America/Lima'), '0099-01-01' | date]", ["31", "0099-01-01"]),
        (
            "['31 Jan 2030' | parse_time('%d %b %Y'), 20300131 | parse_time('%Y%m%d')]",
            ["2030-01-31"] * 2,
        ),
        (f"'2030-01-31' | parse_time(zone={ROME})", "2030-01-30T23:00:00.000000Z"),
        (f"'2030-07-01 12:00' | parse_time(zone={ROME})", "2030-07-01T10:00:00.000000Z"),
        (f"input.late | parse_time(zone={ROME})", "2030-01-01T09:00:00.000000Z"),
        ("['20300131', '2030-W05-4'] | each(it | parse_time)", ["2030-01-31"] * 2),
        ("'20300131t0900z' | parse_time", "2030-01-31T09:00:00.000000Z"),
        (
            "['2030-01-31', '2030-01-31 00:00'] | each(it < '2030-01-31T00:00:00Z')",
            [True] * 2,
        ),
        ("1893456000.25 | parse_time", "2030-01-01T00:00:00.250000Z"),
        (
            "[input.early | since(input.late), input.late | since(input.early, 'days') * 24]",
            [-3600, 1.0],
        ),
        (
            "['2030-02-27', '2030-02-28', '2029-01-01'] | each(it | since('2030-01-31', 'months'))",
            [0, 1, -12],
        ),
        ("['2030-06-14', '2030-06-15'] | each(it | since('2012-06-15', 'years'))", [17, 18]),
        ("['1970-01-02' | timestamp, '1969-12-31T23:59:59.5Z' | timestamp]", [86_400, -1]),
    ],
)
def test_what_times_give(source, expected):
    assert_gives(source, expected, TIMES)


@pytest.mark.parametrize(
    ("source", "input", "cause"),
    [
        ("now | shift(input)", "1M", "could be minutes or months"),
        ("now | shift(input)", "1.5 months", "not a whole number of months"),
        ("now | shift(input)", "9000 years", "`shift` cannot take"),
        ("now | date('%F', input)", "Rome", "not a time zone"),
        ("input | date", "2030-01-31T09:00:00", "read it with `parse_time`"),
        ("input | date", "2030-02-30", "`2030-02-30` is not a day of the calendar"),
        ("now | since(input)", "2030-02-30", "`2030-02-30` is not a day of the calendar"),
        ("input | parse_time(zone='UTC')", "1701011200123", "give its format"),
        ("input | parse_time(zone='UTC')", "2030-01-31-05:00", "give its format"),
        ("input | parse_time", "2030-01-31T09:00:00", "zone='UTC'"),
        ("input | parse_time", "31/01/2030", "give its format"),
        ("input | parse_time", 1893456000000, "not milliseconds"),
        ("input | parse_time('%d/%m/%Y')", "01/31/2030", "not a time of the form `%d/%m/%Y`"),
    ],
)
def test_what_is_no_time_fails(source, input, cause):
    failure = failure_of(source, input)
    assert failure.startswith("expression_failed")
    assert cause in failure


def test_a_day_that_does_not_exist_is_found_on_save():
    assert expression("now | since('2030-02-30')").mistakes == (
        "`since`: `2030-02-30` is not a day of the calendar",
    )


def test_a_capital_m_is_a_minute_only_in_a_flow_that_is_already_stored():
    with pytest.raises(AmbiguousDuration):
        read_duration("1M")
    assert read_duration("1M", m_is_minutes=True) == timedelta(minutes=1)
    assert value_of("now | shift('1M')") == "2030-01-01T00:01:00.000000Z"


def test_times_sort_by_instant_however_they_are_spelt():
    chance, start = random.Random(13), datetime(2030, 1, 1, tzinfo=UTC)
    instants = [start + timedelta(seconds=chance.randrange(9**5) / 2) for _ in range(1_000)]
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, 0, 345, -720)]
    texts = [
        each.astimezone(chance.choice(zones)).isoformat(chance.choice("T ")) for each in instants
    ]
    texts = [each.replace("+00:00", chance.choice(["Z", "z", "+00", "-0000"])) for each in texts]
    in_order = value_of("input | sort", texts)
    assert [datetime.fromisoformat(each.upper()) for each in in_order] == sorted(instants)
