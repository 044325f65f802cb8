"""A walk's commit: the one write by which a run starts, moves, parks or ends."""

from datetime import datetime, timedelta

import msgspec

from engine_service.store.approvals import NewApproval
from engine_service.store.batch import Batch
from engine_service.store.database import Database, statements
from engine_service.store.runs import Ending, Standing
from engine_service.store.steps import StepRow

# A run is born claimed, under an epoch that the sequence never gives. So its engine knows the
# epoch without an answer, and can send the first commit again like any other.
FIRST_EPOCH = 0


class Start(msgspec.Struct):
    flow: str
    version: int
    must_be_newest: bool
    graph: bytes | None
    request_id: str | None
    labels: dict[str, str]
    input: bytes
    started_by: str
    started_at: datetime


class Commit(msgspec.Struct, omit_defaults=True):
    run_id: str
    organisation_id: int
    epoch: int
    number: int
    steps: list[StepRow]
    start: Start | None = None
    wait: Standing | None = None
    ending: Ending | None = None
    approval: NewApproval | None = None


class Receipt(msgspec.Struct):
    # For a run that parked. A nudge may have brought it forward.
    wake_at: datetime | None


class Commits:
    def __init__(self, database: Database, claim: timedelta) -> None:
        self._batch = Batch(database, statements("commit")["commit"], claim=claim)

    async def write(self, commit: Commit) -> Receipt | None:
        """`None` if nothing was written: the claim is gone, or the run may not start."""
        row = await self._batch.submit(commit)
        return None if row is None else Receipt(*row)
