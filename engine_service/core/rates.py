"""How hard a connection may be used."""

import contextlib
import re
from datetime import timedelta
from typing import NamedTuple

from engine_service.core.faults import Fault, quote
from engine_service.core.times import read_duration
from ripresa.text import write_duration
from ripresa.v1.reason_pb2 import Reason

# For a rate's count and for a concurrency. Each attempt that counts is a row.
MOST_PERMITS = 10_000
_PERIODS = (timedelta(milliseconds=100), timedelta(days=1))
_RATE = re.compile(r"\s*([0-9]{1,9})\s*/\s*([0-9]?)(.{0,20})")


class Rate(NamedTuple):
    """At most so many attempts begin in any span of this length."""

    attempts: int
    period: timedelta

    def __str__(self) -> str:
        period = write_duration(self.period)
        return f"{self.attempts}/{period[1] if re.fullmatch('1[dhms]', period) else period}"


def read_rate(text: str) -> Rate:
    """Reads `5/s`, `100/minute` or `20/10s`."""
    rate = None
    with contextlib.suppress(Fault):
        if (found := _RATE.fullmatch(text)) and found[3].strip()[-1:].isalpha():
            rate = Rate(int(found[1]), read_duration((found[2] or "1") + found[3]))
    if rate is None:
        message = f"{quote(text)} is not a rate; write it like 5/s, 100/m or 20/10s"
        raise Fault(Reason.REASON_FIELD_INVALID, message)
    if not (1 <= rate.attempts <= MOST_PERMITS and _PERIODS[0] <= rate.period <= _PERIODS[1]):
        message = f"a rate is 1 to {MOST_PERMITS:,} attempts in 100ms to 1d, not {quote(text)}"
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)
    return rate
