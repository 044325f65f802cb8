"""A walk's commit: the one write by which a run starts, moves, parks or ends."""

from collections.abc import Awaitable, Sequence
from datetime import timedelta

import msgspec

from engine_service.store.approvals import ApprovalRecord
from engine_service.store.database import Session
from engine_service.store.grouping import Blob, GroupedStatement
from engine_service.store.records import Ending, Origin, WaitRow
from engine_service.store.rows import Row
from engine_service.store.statements import statements
from engine_service.store.steps import StepRow

_SQL = statements("commit")

# A run is born claimed, under an epoch that the sequence never gives. So its engine knows the
# epoch without an answer, and can send the first commit again like any other.
FIRST_EPOCH = 0


class Start(msgspec.Struct):
    input: Blob
    must_be_newest: bool = False
    graph: bytes | None = None
    request_id: str | None = None


class Commit(msgspec.Struct, omit_defaults=True):
    run_id: str
    organisation_id: int
    depth: int
    epoch: int
    number: int
    steps: list[StepRow]
    # For a run's first commit.
    origin: Origin | None = None
    start: Start | None = None
    # For a child's first: the commit on whose acceptance it hangs.
    leader_id: str | None = None
    leader_epoch: int | None = None
    # For a child's last: whom to nudge, unless that is still claimed under this epoch.
    parent_id: str | None = None
    parent_epoch: int | None = None
    wait: WaitRow | None = None
    ending: Ending | None = None
    approval: ApprovalRecord | None = None
    # The signals that the walk has taken.
    signals: list[int] | None = None

    @property
    def size(self) -> int:
        size = len(self.start.input) + len(self.start.graph or b"") if self.start else 0
        if self.ending:
            size += len(self.ending.output or self.ending.continuation or b"")
            size += len(self.ending.message or b"")
        elif self.wait:
            size += len(self.wait.continuation or b"")
        if asked := self.approval:
            size += len(asked.title) + len(asked.description) + len(asked.form or b"")
        for row in self.steps:
            size += len(row.steps)
        return size


# Its `wake_at` says when a run that parked will wake. A nudge may have brought that forward.
Receipt = Row


class Commits:
    def __init__(self, session: Session, claim: timedelta) -> None:
        self._statement = GroupedStatement(session, _SQL["commit"], claim=claim)

    def write(self, commits: list[Commit]) -> Awaitable[Sequence[Receipt | None]]:
        """`None` for each that was not written: its claim is gone, or its run may not start."""
        return self._statement.submit_together(commits, sum([commit.size for commit in commits]))
