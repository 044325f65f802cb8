"""The record of approvals."""

from datetime import datetime

import msgspec

from engine_service.core.faults import Fault, quote
from engine_service.store.batch import Batch
from engine_service.store.database import Database, statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("approvals")


class NewApproval(msgspec.Struct):
    id: str
    flow: str
    version: int
    node_id: str
    title: bytes
    description: bytes
    requested_by: str
    requested_at: datetime
    deadline: datetime
    outcome_on_timeout: str


class ApprovalRecord(msgspec.Struct):
    id: str
    run_id: str
    flow: str
    version: int
    node_id: str
    title: bytes
    description: bytes
    requested_by: str
    requested_at: datetime
    deadline: datetime
    outcome: str
    timed_out: bool
    decided_by: str | None
    comment: bytes | None
    settled_at: datetime | None


class _Settlement(msgspec.Struct):
    id: str
    organisation_id: int
    outcome: str | None = None
    member: str | None = None
    comment: bytes | None = None


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._settlements = Batch(database, _SQL["settle"])

    async def read(self, id: str, organisation_id: int) -> ApprovalRecord:
        rows = await self._database.fetch(
            _SQL["read"], {"id": id, "organisation_id": organisation_id}
        )
        if not rows:
            raise no_approval(id)
        return ApprovalRecord(*rows[0])

    async def look(self, id: str, organisation_id: int) -> ApprovalRecord:
        """Times the approval out if it is overdue, and returns it."""
        return await self._settle(_Settlement(id, organisation_id))

    async def decide(
        self, id: str, organisation_id: int, outcome: str, member: str, comment: str
    ) -> ApprovalRecord:
        """Returns the approval as it stands afterwards, whether or not this decision counted."""
        return await self._settle(
            _Settlement(id, organisation_id, outcome, member, comment.encode())
        )

    async def _settle(self, settlement: _Settlement) -> ApprovalRecord:
        if (row := await self._settlements.submit(settlement)) is None:
            raise no_approval(settlement.id)
        return ApprovalRecord(*row)


def no_approval(id: str) -> Fault:
    return Fault(Reason.REASON_APPROVAL_NOT_FOUND, f"no approval {quote(id)}")
