"""What is remembered of webhooks' deliveries: who has had which, and those that came to nothing."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec

from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup, GroupedStatement
from engine_service.store.rows import reader
from engine_service.store.statements import statements

_SQL = statements("deliveries")

REMEMBERED_FOR = timedelta(days=30)
# For each webhook and outcome, so that a flood of forgeries pushes out only other forgeries.
MOST_MISSED = 100


class MissedDelivery(msgspec.Struct):
    organisation_id: int
    webhook: str
    outcome: str
    id: str
    received_at: datetime
    event_type: str
    event_id: str
    # Its short name, or empty.
    reason: str
    message: bytes


_read_missed = reader(MissedDelivery)


class Deliveries:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._receipts = GroupedLookup(session, _SQL["has_receipt"])
        self._new_receipts = GroupedStatement(session, _SQL["add_receipts"])
        self._new_missed = GroupedStatement(session, _SQL["add_missed"], most=MOST_MISSED)

    async def has_receipt(self, digests: Sequence[bytes]) -> bool:
        """Whether there is one under any of these."""
        return any(await self._receipts.submit_together(digests, 0))

    async def add_receipts(self, digests: Sequence[bytes]) -> None:
        await self._new_receipts.submit_together(digests, 0)

    async def add_missed(self, delivery: MissedDelivery) -> None:
        await self._new_missed.submit(delivery)

    async def page_of_missed(
        self, organisation_id: int, webhook: str, outcome: str, past_id: str, count: int
    ) -> list[MissedDelivery]:
        """An empty `webhook` or `outcome` stands for any."""
        rows = await self._session.search(
            _SQL["list_missed"],
            organisation_id=organisation_id,
            webhook=webhook,
            outcome=outcome,
            past_id=past_id,
            count=count,
        )
        return [_read_missed(row) for row in rows]

    async def forget(self, age: timedelta = REMEMBERED_FOR) -> None:
        await self._session.fetch(_SQL["forget_missed"], age=age)
        while (await self._session.fetch(_SQL["forget_receipts"], age=age))[0].count:
            pass
