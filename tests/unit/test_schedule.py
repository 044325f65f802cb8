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
