from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from engine_service.core.schedule import Schedule

ROME = ZoneInfo("Europe/Rome")


@pytest.mark.parametrize("day", ["2027-03-28", "2027-10-31"])
@pytest.mark.parametrize("lateness", [0, 45, 75])
def test_a_tick_in_a_skipped_or_repeated_hour_fires_once(day, lateness):
    """However late in the repeated hour the next tick is asked for."""
    schedule, first = Schedule("30 2 * * *", ROME), datetime.fromisoformat(day).replace(tzinfo=UTC)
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
