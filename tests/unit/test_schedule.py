import random
import zoneinfo
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from itertools import pairwise

import pytest

from engine_service.core.faults import Fault
from engine_service.core.findings import InvalidGraph
from engine_service.core.graph import compile_graph
from engine_service.core.schedule import Schedule, read_zone
from tests.support.flows import chain, trigger, validate

ROME = read_zone("Europe/Rome")
MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)


@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
@pytest.mark.parametrize("lateness", [0, 45, 75])
@pytest.mark.parametrize("cron", ["30 2 * * *", "0 30 2 * * *"])
def test_a_tick_in_a_skipped_or_repeated_hour_fires_once(cron, day, lateness):
    """However late in the repeated hour the next tick is asked for."""
    schedule, first = Schedule(cron, ROME), datetime.fromisoformat(day).replace(tzinfo=UTC)
    now, days = first - timedelta(days=1, hours=12), []
    for _ in range(3):
        tick = schedule.tick_after(now)
        assert tick > now
        days.append((tick.astimezone(ROME).date() - first.date()).days)
        now = tick + timedelta(minutes=lateness)
    assert days == [-1, 0, 1]


@pytest.mark.parametrize(
    ("cron", "count"), [("*/30 2 * * *", 2), ("0 */2 * * *", 12), ("0 * * * *", 25)]
)
def test_in_a_repeated_hour_only_an_hourly_schedule_fires_again(cron, count):
    schedule, ticks = Schedule(cron, ROME), [datetime(2027, 10, 30, 21, 59, tzinfo=UTC)]
    while ticks[-1].astimezone(ROME).month == 10:
        ticks.append(schedule.tick_after(ticks[-1]))
    assert len(ticks) - 2 == count


def changes_of_time():
    """A zone and a day for each distinct way in which any zone's clocks change in 2027."""
    days = [datetime(2027, 1, 1, tzinfo=UTC) + n * DAY for n in range(365)]
    found = {}
    for zone in map(read_zone, files("tzdata").joinpath("zones").read_text().split()):
        offsets = [day.astimezone(zone).utcoffset() for day in days]
        for day, before, after in zip(days, offsets, offsets[1:], strict=False):
            if before != after:
                found[day, before, after] = zone, day
    # Samoa once skipped a whole day.
    return [*found.values(), (read_zone("Pacific/Apia"), datetime(2011, 12, 30, tzinfo=UTC))]


def watch_the_clock(zone, start, hours, minutes, second):
    """The ticks of four days, found by reading the wall clock once a minute."""
    ticks, latest = set(), start.astimezone(zone).replace(tzinfo=None)
    for time in (start + n * MINUTE for n in range(1, 4 * 1_440)):
        wall = time.astimezone(zone).replace(tzinfo=None)
        if wall.hour in hours and wall.minute in minutes and (wall > latest or len(hours) == 24):
            ticks.add(time + timedelta(seconds=second))
        while latest < wall:
            latest += MINUTE
            if (
                latest < wall
                and len(hours) < 24
                and latest.hour in hours
                and latest.minute in minutes
            ):
                ticks.add(time)
    return sorted(ticks)


def test_ticks_are_those_of_someone_who_watches_the_clock_in_any_zone():
    chance, changes = random.Random(1), changes_of_time()
    assert len(changes) > 30
    for zone, day in changes:
        for hours in (range(24), chance.sample([23, 0, 1, 2, 3], chance.randint(1, 4))):
            minutes = chance.sample(range(0, 60, 15), chance.randint(1, 3))
            second = chance.choice([0, 0, 40])
            cron = " ".join(",".join(map(str, each)) for each in (minutes, hours)) + " * * *"
            schedule = Schedule(f"{second} {cron}" if second else cron, zone)
            ticks = watch_the_clock(zone, day - DAY, hours, minutes, second)
            for last, tick in pairwise(ticks):
                for asked in (last, last + (tick - last) * chance.random()):
                    assert schedule.tick_after(asked) == tick, (zone, schedule.cron, asked)


def first_ticks(cron):
    schedule, ticks = Schedule(cron, ROME), [datetime(2027, 1, 1, tzinfo=UTC)]
    for _ in range(30):
        ticks.append(schedule.tick_after(ticks[-1]))
    return ticks


@pytest.mark.parametrize(
    ("cron", "plain"),
    [
        ("@hourly", "0 * * * *"),
        (" @Daily ", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * 0"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 1 *"),
        ("@annually", "0 0 1 1 *"),
        ("0 9 * * SAT-SUN", "0 9 * * 0,6"),
        ("0 9 * * fri-mon,wed", "0 9 * * 0,1,3,5,6"),
        ("0 9 * * 7-2", "0 9 * * 0,1,2"),
        ("0 9 1 NOV-FEB *", "0 9 1 1,2,11,12 *"),
        ("0 22-5/3 * * *", "0 22,1,4 * * *"),
        ("0 9 30-2 * *", "0 9 30,31,1,2 * *"),
        ("0 9 ? * 1", "0 9 * * 1"),
        ("0 0 9 ? * MON#2", "0 9 * * 1#2"),
        ("0 0 9 15 * ?", "0 9 15 * *"),
    ],
)
def test_other_dialects_mean_what_they_say(cron, plain):
    assert first_ticks(cron) == first_ticks(plain)


@pytest.mark.parametrize(
    ("cron", "cause"),
    [
        ("@reboot", "@daily"),
        ("0 12 * * ? *", "no year"),
        ("0 0 12 * * ? 2027", "no year"),
        ("0 0 12 ? * 2-6", "name the weekday"),
        ("0 24 * * *", "24. is not a valid hour"),
        ("? 1 * * *", "is not a valid minute"),
        ("*/0 * * * *", "is not a valid minute"),
        ("0 0 30 2 *", "none of its months has that day"),
        ("0 0 */31 * MON#5", "never fires"),
    ],
)
def test_a_schedule_is_refused_by_its_cause(cron, cause):
    with pytest.raises(Fault, match=cause):
        Schedule(cron, ROME)


@pytest.mark.parametrize("cron", ["*/90 * * * *", "0 */36 * * *", "0 0 */45 * *", "0 0 * * */14"])
def test_a_step_longer_than_its_field_is_refused_on_save_but_still_runs_if_stored(cron):
    graph = chain(start=trigger(cron=cron))
    with pytest.raises(InvalidGraph, match="a step starts again"):
        compile_graph(graph)
    assert compile_graph(graph, is_stored=True).trigger.schedule.cron == cron


def test_a_step_with_a_short_last_gap_gets_a_warning():
    def warnings(cron):
        return [each.message for each in validate(chain(start=trigger(cron=cron)))]

    assert "the last gap in each is 15" in warnings("*/45 * * * *")[0]
    assert warnings("*/15 */6 */2 * *") == warnings("*/60 * * * *") == []


def test_the_machines_zones_serve_only_a_stored_flow_that_names_no_other(tmp_path):
    (tmp_path / "Asia").mkdir()
    for name in ("Asia/Tokyo", "office"):
        (tmp_path / name).write_bytes(files("tzdata").joinpath("zoneinfo/UTC").read_bytes())
    office = chain(start=trigger(cron="@daily", time_zone="office"))
    zoneinfo.reset_tzpath([tmp_path])
    read_zone.cache_clear()
    try:
        assert datetime(2027, 1, 1, tzinfo=UTC).astimezone(read_zone("Asia/Tokyo")).hour == 9
        assert compile_graph(office, is_stored=True).trigger.schedule
        with pytest.raises(InvalidGraph, match="is not a time zone"):
            compile_graph(office)
    finally:
        zoneinfo.reset_tzpath()
