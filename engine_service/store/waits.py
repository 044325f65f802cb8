"""The engine's moves on a wait row, other than its commit."""

from collections.abc import Collection
from datetime import datetime, timedelta

import msgspec

from engine_service.core.values import encode
from engine_service.store.batch import Batch, json_rows
from engine_service.store.database import Database, statements
from engine_service.store.runs import Origin

_SQL = statements("waits")

# As many as the worker's policy makes. A row with this many failures can only be abandoned.
MOST_ATTEMPTS = 5


class Claimed(msgspec.Struct):
    origin: Origin
    graph: bytes | None
    input: bytes
    epoch: int
    commits: int
    attempts: int
    continuation: bytes
    claimed_at: datetime


class _Bid(msgspec.Struct):
    run_id: str
    organisation_id: int | None
    epoch: int | None


class Waits:
    def __init__(self, database: Database, claim: timedelta) -> None:
        self._database = database
        self._claim = claim
        self._bids = Batch(database, _SQL["claim"], claim=claim, most_attempts=MOST_ATTEMPTS)

    async def claim(
        self, run_id: str, organisation_id: int | None, epoch: int | None
    ) -> Claimed | None:
        row = await self._bids.submit(_Bid(run_id, organisation_id, epoch))
        return None if row is None else Claimed(Origin(*row[:7]), *row[7:])

    async def renew(self, claims: Collection[tuple[str, int]]) -> list[tuple[str, int]]:
        """Takes pairs of run and epoch, and returns those that no longer hold."""
        rows = json_rows(encode([{"run_id": id, "epoch": epoch} for id, epoch in claims]))
        return await self._database.fetch(_SQL["renew"], {"rows": rows, "claim": self._claim})

    async def abandon(self, run_ids: list[str], organisation_id: int | None) -> list[str]:
        rows = await self._database.fetch(
            _SQL["abandon"],
            {
                "run_ids": run_ids,
                "organisation_id": organisation_id,
                "most_attempts": MOST_ATTEMPTS,
            },
        )
        return [id for (id,) in rows]

    async def hint(self) -> None:
        """Tells the workers that a row may be due before their next poll."""
        await self._database.fetch(_SQL["hint"])
