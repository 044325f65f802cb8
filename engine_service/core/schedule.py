"""When a schedule fires, in its time zone.

cronsim finds the next match on a wall clock that never changes. This module turns that into an
instant, which takes care only where the clocks skip or repeat a stretch of time.
"""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from engine_service.core.cron import Cron
from engine_service.core.faults import Fault, quote
from engine_service.core.pacing import pace
from ripresa.v1.reason_pb2 import Reason

_SECOND = timedelta(seconds=1)


class Schedule:
    def __init__(self, cron: str, zone: ZoneInfo) -> None:
        self.cron = cron
        self.zone = zone
        try:
            self.parsed = Cron(cron)
            self.tick_after(datetime(2030, 1, 1, tzinfo=UTC))
        except (CronSimError, StopIteration) as error:
            message = f"{quote(cron)} is not a schedule: {str(error) or 'it never fires'}"
            raise Fault(Reason.REASON_FIELD_INVALID, message) from None

    def tick_after(self, time: datetime) -> datetime:
        wall = self._wall(time)
        first, second = self._instants(wall)
        if first == second:
            return self._first_tick_after(wall)

        # The clocks show the stretch from `start` to `end` twice, and `time` is inside it.
        change = self._change_between(first, second)
        start = self._wall(change)
        end = start + (second - first)
        if time < change:
            if (match := self._match_after(wall)) < end:
                return self._instants(match)[0]
            wall = start - _SECOND
        if self.parsed.is_hourly and (match := self._match_after(wall)) < end:
            return self._instants(match)[1]
        return self._first_tick_after(end - _SECOND)

    def ticks_between(self, first: datetime, last: datetime, most: int) -> list[datetime]:
        """The earliest few, with both ends included."""
        ticks, time = list[datetime](), first - timedelta.resolution
        while len(ticks) < most and time < last and (time := self.tick_after(time)) <= last:
            pace()
            ticks.append(time)
        return ticks

    def _first_tick_after(self, wall: datetime) -> datetime:
        first, second = self._instants(self._match_after(wall))
        if first <= second:
            return first
        # The clocks skip the match. An hourly schedule loses nothing by that; any other would.
        change = self._change_between(second, first)
        if self.parsed.is_hourly:
            return self._first_tick_after(self._wall(change) - _SECOND)
        return change

    def _match_after(self, wall: datetime) -> datetime:
        try:
            return next(CronSim(self.parsed.fields, wall))
        except CronSimError:
            raise CronSimError("none of its months has that day") from None

    def _wall(self, time: datetime) -> datetime:
        return time.astimezone(self.zone).replace(tzinfo=None, microsecond=0, fold=0)

    def _instants(self, wall: datetime) -> tuple[datetime, datetime]:
        """By the offsets before and after a change: in order if repeated, reversed if skipped."""
        before, after = (wall.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1))
        return before.astimezone(UTC), after.astimezone(UTC)

    def _change_between(self, before: datetime, after: datetime) -> datetime:
        offset = after.astimezone(self.zone).utcoffset()

        def has_changed(seconds: int) -> bool:
            return (before + seconds * _SECOND).astimezone(self.zone).utcoffset() == offset

        span = range((after - before) // _SECOND)
        return before + bisect_left(span, True, key=has_changed) * _SECOND


@cache
def read_zone(name: str) -> ZoneInfo:
    """From the `tzdata` package, so that engines agree whatever their machines have installed."""
    if name not in _zone_names():
        message = f"{quote(name)} is not a time zone; write it like Europe/Rome"
        raise Fault(Reason.REASON_FIELD_INVALID, message)
    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as file:
        return ZoneInfo.from_file(file, key=name)


@cache
def _zone_names() -> frozenset[str]:
    return frozenset(files("tzdata").joinpath("zones").read_text(encoding="ascii").split())
