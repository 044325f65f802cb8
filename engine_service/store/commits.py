"""A walk's commit: the one write by which a run starts, moves, parks or ends."""

from collections.abc import Awaitable, Iterable, Sequence
from datetime import timedelta
from functools import cache

import msgspec

from engine_service.core.walk.prefixes import Part
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.commands import NewCommand
from engine_service.store.database import Session
from engine_service.store.grouping import Blob, GroupedStatement
from engine_service.store.records import Ending, Origin, WaitRow
from engine_service.store.rows import Row
from engine_service.store.statements import Statement, statements
from engine_service.store.steps import StepRow

_COMMIT = statements("commit")["commit"]

# A run is born claimed, under an epoch that the sequence never gives. So its engine knows the
# epoch without an answer, and can send the first commit again like any other.
FIRST_EPOCH = 0


class FirstCommit(msgspec.Struct):
    """What a run is stored with, besides its origin."""

    input: Blob
    must_be_newest: bool = False
    graph: bytes | None = None
    request_id: str | None = None


class PartRow(msgspec.Struct):
    number: int
    index: int
    data: Blob


def part_rows(parts: Iterable[Part]) -> list[PartRow]:
    return [PartRow(part.number, part.index, Blob(part.data)) for part in parts]


class Commit(msgspec.Struct, omit_defaults=True):
    run_id: str
    organisation_id: int
    depth: int
    epoch: int
    number: int
    steps: list[StepRow]
    # For a run's first commit.
    origin: Origin | None = None
    first: FirstCommit | None = None
    # For a child's first: it is written only if this run's commit, under this epoch, is.
    leader_id: str | None = None
    leader_epoch: int | None = None
    # For a child's last: whom to nudge, unless that is still claimed under this epoch.
    parent_id: str | None = None
    parent_epoch: int | None = None
    # Without this, a run whose cancel has been requested cannot end.
    knows_of_cancel: bool = False
    wait: WaitRow | None = None
    ending: Ending | None = None
    approvals: list[ApprovalRecord] | None = None
    # The signals that the walk has taken.
    signals: list[int] | None = None
    # The rows of large texts to add, and the numbers of those to remove.
    parts: list[PartRow] | None = None
    dropped_prefixes: list[int] | None = None
    # The commands for agents that call in, and the ids of those that it no longer waits for.
    commands: list[NewCommand] | None = None
    dropped_commands: list[str] | None = None

    @property
    def size(self) -> int:
        size = len(self.first.input) + len(self.first.graph or b"") if self.first else 0
        if self.ending:
            size += len(self.ending.output or b"") + len(self.ending.continuation or b"")
            size += len(self.ending.message or b"")
        elif self.wait:
            size += len(self.wait.continuation or b"")
        for part in self.parts or ():
            size += len(part.data)
        for command in self.commands or ():
            size += len(command.arguments)
        for asked in self.approvals or ():
            size += len(asked.title) + len(asked.description) + len(asked.form or b"")
        for row in self.steps:
            size += len(row.steps)
        return size


# Its `wake_at` says when a run that parked will wake. A nudge may have brought that forward.
# Its `cancel_requested` says that the walk is to be cancelled before it sends anything more.
Receipt = Row


class Commits(GroupedStatement):
    def __init__(self, session: Session, claim: timedelta) -> None:
        super().__init__(session, _COMMIT, claim=claim)

    def write(self, commits: list[Commit]) -> Awaitable[Sequence[Receipt | None]]:
        """`None` for each that was not written: its claim is gone, or its run may not start."""
        return self.submit_together(commits, sum(commit.size for commit in commits))

    def _statement_for(self, items: Sequence[Commit]) -> Statement:
        return statement_with(_sections_for(items))


# Each mix of sections is planned and kept by every connection, so the mixes must be few. Commits
# that need more than one of these get the whole statement.
RARER_SECTIONS = frozenset({"family", "signals", "approvals", "parts", "commands"})


@cache
def statement_with(sections: frozenset[str]) -> Statement:
    return _COMMIT if len(sections & RARER_SECTIONS) > 1 else Statement(_COMMIT.source, sections)


def _sections_for(commits: Iterable[Commit]) -> frozenset[str]:
    """The sections of `sql/commit.sql` that these commits need."""
    sections = set[str]()
    for commit in commits:
        if commit.first:
            sections.add("new")
        if commit.wait:
            sections.add("waits")
        # A first commit that keeps its claim finds its own row if it has to be sent again.
        if not commit.first or commit.number > 1 or (commit.wait and not commit.wait.wake_at):
            sections.update(("stored", "ends") if commit.ending else ("stored",))
        if commit.leader_id or commit.parent_id:
            sections.update(("family", "new", "stored"))
        if commit.signals:
            sections.update(("signals", "stored"))
        if commit.approvals:
            sections.add("approvals")
        if commit.parts or commit.dropped_prefixes:
            sections.update(("parts", "stored"))
        if commit.commands or commit.dropped_commands:
            sections.update(("commands", "stored"))
    return frozenset(sections)
