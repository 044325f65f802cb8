"""Removes the runs that ended longer ago than the retention. Approvals stay."""

import asyncio
from datetime import timedelta

from engine_service.runtime.services import Services
from engine_service.store import ids

_AT_A_TIME = 200


async def sweep(services: Services, retention: timedelta) -> None:
    runs, cutoff, after = services.store.runs, services.clock.now() - retention, ids.FIRST
    while found := await runs.expired(cutoff, after, _AT_A_TIME):
        after = max(found)
        if expired := [id for id, may_go in found.items() if may_go]:
            await runs.delete(expired, cutoff)
        await asyncio.sleep(0.01)  # Leaves the database to the runs for a moment.


def sweep_every(retention: timedelta) -> float:
    return min(max(retention.total_seconds() / 10, 0.2), 3_600)
