"""Removes the runs that ended longer ago than the retention, and their ticks. Approvals stay."""

import asyncio
from datetime import timedelta

from engine_service.runtime.services import Services
from engine_service.store import ids

_AT_A_TIME, _TICKS_AT_A_TIME = 200, 1_000
# Leaves the database to the runs for a moment.
_PAUSE_SECONDS = 0.01


async def sweep(services: Services, retention: timedelta) -> None:
    runs, cutoff, after = services.store.runs, services.clock.now() - retention, ids.FIRST
    while found := await runs.expired(cutoff, after, _AT_A_TIME):
        after = max(found)
        if expired := [id for id, may_go in found.items() if may_go]:
            await runs.delete(expired, cutoff)
        await asyncio.sleep(_PAUSE_SECONDS)
    while await services.store.ticks.forget(cutoff, _TICKS_AT_A_TIME):  # noqa: ASYNC110
        await asyncio.sleep(_PAUSE_SECONDS)


def sweep_every(retention: timedelta) -> float:
    return min(max(retention.total_seconds() / 10, 0.2), 3_600)
