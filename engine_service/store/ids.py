"""UUIDs of version 7, made from the database's time. A span of time is then a span of ids."""

import os
from datetime import datetime, timedelta

from engine_service.core.times import EPOCH

FIRST = "00000000-0000-0000-0000-000000000000"
PAST_THE_LAST = "ffffffff-ffff-ffff-ffff-ffffffffffff"

_MICROSECOND = timedelta(microseconds=1)


def new_id(now: datetime) -> str:
    noise = os.urandom(8).hex()
    return f"{_prefix(now)}-{'89ab'[int(noise[0], 16) & 3]}{noise[1:4]}-{noise[4:]}"


def first_id_at(time: datetime) -> str:
    return f"{_prefix(max(time, EPOCH))}-0000-000000000000"


def time_of(id: str) -> datetime:
    """When it was made, to the millisecond."""
    return EPOCH + timedelta(milliseconds=int(id[:8] + id[9:13], 16))


def _prefix(time: datetime) -> str:
    milliseconds, microseconds = divmod((time - EPOCH) // _MICROSECOND, 1000)
    digits = f"{milliseconds:012x}"
    return f"{digits[:8]}-{digits[8:]}-7{microseconds * 4096 // 1000:03x}"
