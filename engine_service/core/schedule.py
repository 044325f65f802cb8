"""Cron schedules."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from engine_service.core.faults import Fault, quote
from ripresa.v1.reason_pb2 import Reason


@dataclass(frozen=True)
class Schedule:
    cron: str
    zone: ZoneInfo

    def __post_init__(self) -> None:
        try:
            self.tick_after(datetime(2030, 1, 1, tzinfo=UTC))
        except (CronSimError, StopIteration, ValueError, RecursionError) as error:
            cause = str(error).lower() if isinstance(error, CronSimError) else "it never fires"
            message = f"{quote(self.cron)} is not a schedule: {cause}"
            raise Fault(Reason.REASON_FIELD_INVALID, message) from None

    def tick_after(self, time: datetime) -> datetime:
        # Inside a repeated hour cronsim can answer with the first time round, which is past.
        ticks = (
            tick.astimezone(UTC) for tick in CronSim(self._pinned(), time.astimezone(self.zone))
        )
        return next(tick for tick in ticks if tick > time)

    def _pinned(self) -> str:
        """Across a change of time, cronsim keeps to the wall clock only where it sees no `*`.

        So unless the schedule runs every hour, each `*` in its time of day is spelt as a range.
        """
        fields = self.cron.split()
        if len(fields) == 5 and fields[1] != "*":
            fields[:2] = fields[0].replace("*", "0-59"), fields[1].replace("*", "0-23")
        return " ".join(fields)


def read_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        message = f"{quote(name)} is not a time zone; write it like Europe/Rome"
        raise Fault(Reason.REASON_FIELD_INVALID, message) from None
