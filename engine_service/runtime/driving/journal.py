"""Writes down what a walk has done.

A child is stored as late as can be. If it ends without having had to commit, it rides along in its
parent's next commit. If it must commit, that commit takes its parent's along. Either way the two
land together or not at all.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TypeVar, TypeVarTuple

from engine_service.capacity.memory import SMALL_BYTES, footprint
from engine_service.core import needs, stored
from engine_service.core.continuation import Continuation
from engine_service.core.faults import short_name
from engine_service.core.limits import KIB
from engine_service.core.steps import WAIT_KINDS
from engine_service.core.values import Json, decode
from engine_service.core.walk import Walk
from engine_service.runtime.driving.claims import Claim, ClaimLost
from engine_service.runtime.graphs import LoadedFlow
from engine_service.runtime.services import Services
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.commits import FIRST_EPOCH, Commit, Receipt, Start
from engine_service.store.grouping import Blob
from engine_service.store.records import Ending, Origin, RunRecord, WaitRow
from engine_service.store.steps import into_rows
from ripresa.v1.continuation_pb2 import WAIT_KIND_APPROVAL, WAIT_KIND_SUBFLOW, WAIT_KIND_UNSPECIFIED

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# A worker finds a wait that is due any later than this by polling.
_LONGEST_POLL = timedelta(seconds=1)
_MOST_FINISHED_CHILDREN = 32
_LARGEST_FINISHED_CHILD = 64 * KIB
_WORTH_COUNTING = 1 * KIB
_STEP_BYTES, _STEP_COPIES = 500, 3


@dataclass(slots=True)
class Journal:
    services: Services
    origin: Origin
    flow: LoadedFlow
    walk: Walk
    claim: Claim
    input_footprint: int
    commits: int = 0
    attempts: int = 0
    # Until its first commit.
    start: Start | None = None
    on_stored: Callable[[RunRecord], object] | None = None
    # While that is driving this run.
    parent: "Journal | None" = None
    # The approval that it was parked on, if the claim found that settled.
    settled: ApprovalRecord | None = None
    # What goes with the next commit.
    approval: ApprovalRecord | None = None
    signals: list[int] = field(default_factory=list)
    finished_children: list[Commit] = field(default_factory=list)

    def retry_while_database_is_down(
        self, action: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> Awaitable[T]:
        """Outwaits an absent database, unless nothing is stored yet and the caller can be told."""
        if self.start is None:
            return self.services.claims.retry_while_database_is_down(action, *arguments)
        return (
            self.parent.retry_while_database_is_down(action, *arguments)
            if self.parent
            else action(*arguments)
        )

    def footprint(self) -> int:
        """The memory of its data, and of the runs above that are driving it. 0 if that is small."""
        state, size = self.walk.continuation, self.input_footprint + self.flow.stored_bytes
        if state.variables.size + state.outputs.size > _WORTH_COUNTING or state.loops:
            texts = [*state.variables.texts.values(), *state.outputs.texts.values()]
            for loop in state.loops:
                texts += loop.items_json, b"".join(loop.results)
            size += sum(map(footprint, texts))
        for step in self.walk.steps:
            # Only a log's or a failure's sentence can be long.
            length = step.size if step.level or step.reason else len(step.output)
            size += _STEP_BYTES + _STEP_COPIES * length
        for child in self.finished_children:
            size += child.size
        return (size if size > SMALL_BYTES else 0) + (self.parent.footprint() if self.parent else 0)

    def commit_and_keep_claim(self) -> Awaitable[RunRecord]:
        """Commits and keeps the claim. Like the next two, it raises `ClaimLost` if refused."""
        return self._commit(self.wait_row(None))

    def park(self, until: datetime, last_error: str = "") -> Awaitable[RunRecord]:
        return self._commit(self.wait_row(until, last_error))

    async def end(self, need: needs.Succeeded | needs.Failed) -> RunRecord:
        now = self.services.clock.now()
        if isinstance(need, needs.Succeeded):
            ending = Ending("succeeded", now, Blob(need.output))
        else:
            failure, state = need.failure, Blob(stored.dump(self.walk.continuation))
            reason, message = short_name(failure.reason), failure.message.encode()
            ending = Ending("failed", now, None, reason, message, failure.node_id, state)
        if (
            self.start
            and self.parent
            and self._fits_in_parents_commit(self.start, ending, self.parent)
        ):
            self.parent.finished_children += self.entries(ending)
            return RunRecord(self.origin, ending)
        return await self._commit(ending)

    def wait_row(self, wake_at: datetime | None, last_error: str = "") -> WaitRow:
        state = self.walk.continuation
        if self.walk.steps or wake_at:
            self.attempts = 0
        wait, kind = state.wait, state.wait.kind if state.wait else WAIT_KIND_UNSPECIFIED
        subject_id = (wait.visit.subject_id if wait else "") or None
        return WaitRow(
            node_id=wait.visit.node.id if wait else "",
            kind=WAIT_KINDS[kind],
            approval_id=subject_id if kind == WAIT_KIND_APPROVAL else None,
            child_run_id=subject_id if kind == WAIT_KIND_SUBFLOW else None,
            attempts=self.attempts,
            last_error=(last_error or (wait.last_error if wait else "")).replace("\0", " "),
            wake_at=wake_at,
            continuation=Blob(stored.dump(state)),
        )

    def entries(self, status: Ending | WaitRow) -> list[Commit]:
        """This run's commit, and then its finished_children'."""
        origin, self.commits = self.origin, self.commits + 1
        commit = Commit(
            origin.id,
            origin.organisation_id,
            len(origin.callers),
            self.claim.epoch,
            self.commits,
            into_rows(self.walk.steps),
            origin=origin if self.start else None,
            start=self.start,
            approval=self.approval,
            signals=self.signals or None,
        )
        if isinstance(status, WaitRow):
            commit.wait = status
        else:
            commit.ending, commit.parent_id = status, origin.parent_run_id
            commit.parent_epoch = self.parent.claim.epoch if self.parent else None
        return [commit, *self.finished_children]

    def _fits_in_parents_commit(self, start: Start, ending: Ending, parent: "Journal") -> bool:
        size = len(start.input) + len(ending.output or ending.continuation or b"")
        size += sum(step.size for step in self.walk.steps)
        return (
            size <= _LARGEST_FINISHED_CHILD
            and len(parent.finished_children) + len(self.finished_children)
            < _MOST_FINISHED_CHILDREN
        )

    async def _commit(self, status: Ending | WaitRow) -> RunRecord:
        line: list[tuple[Journal, Ending | WaitRow]] = [(self, status)]
        while line[0][0].start and (parent := line[0][0].parent):
            line.insert(0, (parent, parent.wait_row(None)))
        commits, places = list[Commit](), []
        for journal, each_status in line:
            places.append(len(commits))
            commits += journal.entries(each_status)
        for follower in commits[1:]:
            follower.leader_id, follower.leader_epoch = commits[0].run_id, commits[0].epoch

        receipts = await self.retry_while_database_is_down(
            self.services.store.commits.write, commits
        )
        for (journal, each_status), place in zip(line, places, strict=True):
            run = journal._land(each_status, receipts[place])
        return run

    def _land(self, status: Ending | WaitRow, receipt: Receipt | None) -> RunRecord:
        if receipt is None:
            raise ClaimLost(self.origin.id)
        services = self.services
        for child in self.finished_children:
            assert child.ending
            services.metrics.run_ended(child.ending.outcome)
        self.walk.steps, self.approval, self.signals, self.finished_children = [], None, [], []
        if isinstance(status, Ending):
            services.metrics.run_ended(status.outcome)
            if self.origin.parent_run_id and not self.parent:
                services.hints.send()
        else:
            status.wake_at = receipt.wake_at
            if status.wake_at and status.wake_at < services.clock.now() + _LONGEST_POLL:
                services.hints.send()
        run = RunRecord(self.origin, status)
        if self.start and self.on_stored:
            self.on_stored(run)
        self.start, self.claim.is_stored = None, True
        services.watchers.announce(run)
        return run


def new_journal(
    services: Services,
    origin: Origin,
    flow: LoadedFlow,
    input: Json,
    start: Start,
    not_before: datetime | None = None,
) -> Journal:
    """For a run that is about to begin."""
    now = services.clock.now()
    state = Continuation.fresh(flow.graph, now, not_before)
    walk = Walk(flow.graph, origin.id, input, services.limits, now, state)
    claim = Claim(origin.id, FIRST_EPOCH, is_stored=False)
    return Journal(services, origin, flow, walk, claim, footprint(start.input), start=start)


def stored_journal(
    services: Services,
    origin: Origin,
    flow: LoadedFlow,
    input: bytes,
    continuation: bytes,
    claim: Claim,
) -> Journal:
    state, now = stored.load(continuation, flow.graph), services.clock.now()
    walk = Walk(flow.graph, origin.id, decode(input), services.limits, now, state)
    return Journal(services, origin, flow, walk, claim, footprint(input))
