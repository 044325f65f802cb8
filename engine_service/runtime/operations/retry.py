"""`RetryRun`: puts a failed run back on the queue."""

from datetime import datetime
from typing import NamedTuple

from engine_service.capacity.turns import compute
from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.nodes.approval import Approval
from engine_service.core.reopen import refused, reopen, stopped_at
from engine_service.messages.runs import describe_run
from engine_service.runtime.driving.claims import Claim
from engine_service.runtime.driving.journal import Journal, stored_journal
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.commits import Commit
from engine_service.store.errors import KeyTaken
from engine_service.store.records import Ending, Origin, RunRecord, WaitRow
from engine_service.store.runs import key_in_use
from engine_service.store.tokens import Caller
from ripresa.v1.continuation_pb2 import WAIT_KIND_RETRY
from ripresa.v1.reason_pb2 import REASON_SUBFLOW_FAILED

_WHOLE = {"with_input": True, "with_continuation": True}


class _Plan(NamedTuple):
    origin: Origin
    failed_at: datetime
    commit: Commit


async def retry(
    services: Services, caller: Caller, run_id: str, skip: needs.Reply | None, *, fresh_key: bool
) -> RunRecord:
    record = await services.store.runs.get(run_id, caller.organisation_id, **_WHOLE)
    is_unfinished = isinstance(record.status, WaitRow) and not (skip or fresh_key)
    plans = [] if is_unfinished else await _plan(services, record, skip, fresh_key=fresh_key)

    async def work(store: Store) -> None:
        if is_unfinished and not (
            await store.waits.hurry(run_id) or await _end_pause(services, store, run_id)
        ):
            raise refused("it has not failed, and is not parked to try again")
        for origin, failed_at, commit in plans:
            try:
                epoch = await store.waits.reopen(origin.id, failed_at)
            except KeyTaken:
                raise key_in_use(origin.key) from None
            if epoch is None:
                raise refused("another call has just retried or deleted it")
            commit.epoch = epoch
            await store.commits.write([commit])
        how = {"skip": bool(skip), "fresh_key": fresh_key}
        await store.audit.record(caller, "RetryRun", run_id, how)

    await services.store.transaction(work)
    services.hints.send()
    return await services.store.runs.get(run_id, None)


async def _end_pause(services: Services, store: Store, run_id: str) -> bool:
    """For a run parked between two attempts of an effect. If false, roll the transaction back."""
    claimed = await store.waits.claim(run_id, None, None)
    if claimed is None or not await store.waits.fill(claimed):
        return False
    origin, claim = claimed.origin, Claim(run_id, claimed.epoch)
    flow = await services.graphs.of(origin, claimed.graph)
    journal = await compute(
        stored_journal, services, origin, flow, claimed.input, claimed.continuation, claim
    )
    if (wait := journal.walk.continuation.wait) is None or wait.kind != WAIT_KIND_RETRY:
        return False
    journal.commits, wait.until = claimed.commits, services.clock.now()
    await store.commits.write(journal.entries(journal.wait_row(wait.until)))
    return True


async def _plan(
    services: Services, record: RunRecord, skip: needs.Reply | None, *, fresh_key: bool
) -> list[_Plan]:
    """For the run and, if it failed because its child did, for that child: none starts over."""
    origin, ending = record.origin, record.status
    if not (isinstance(ending, Ending) and ending.outcome == "failed"):
        raise refused("it has not failed")
    assert record.input is not None
    assert record.continuation is not None
    flow, claim = await services.graphs.of(origin, record.graph), Claim(origin.id, epoch=0)
    journal = await compute(
        stored_journal, services, origin, flow, record.input, record.continuation, claim
    )
    walk, now = journal.walk, services.clock.now()

    stands, failed_child = await _subject(journal, may_start_over=fresh_key or bool(skip))
    reason = describe_run(record).failure.reason
    walk.steps += reopen(
        walk.continuation, reason, now, subject_stands=stands, skip=bool(skip), fresh_key=fresh_key
    )
    if skip:
        await compute(walk.move, skip)
        if walk.continuation.failed:
            raise refused("the output does not fit in the run's state")
    [commit] = journal.entries(journal.wait_row(now))
    plans = [_Plan(origin, ending.ended_at, commit)]
    if failed_child and reason == REASON_SUBFLOW_FAILED:
        try:
            plans += await _plan(services, failed_child, None, fresh_key=fresh_key)
        except Fault as fault:
            fault.message = f"its child {failed_child.origin.id}: {fault.message}"
            raise
    return plans


async def _subject(journal: Journal, *, may_start_over: bool) -> tuple[bool, RunRecord | None]:
    """Whether the approval or child at which the run stopped still stands; the child, if failed."""
    store, visit = journal.services.store, stopped_at(journal.walk.continuation)
    if not (visit and visit.subject_id):
        return False, None
    if isinstance(visit.node, Approval):
        approval = await store.approvals.look(visit.subject_id, journal.origin.organisation_id)
        return approval.outcome != "withdrawn", None
    child = await store.runs.find(visit.subject_id, None, **_WHOLE)
    outcome = child.status.outcome if child and isinstance(child.status, Ending) else ""
    if child and outcome != "cancelled":
        return True, child if outcome == "failed" else None
    if not may_start_over and (child is None or await _may_have_acted(store, child.origin)):
        raise refused(
            f"its child {visit.subject_id} was {'cancelled' if child else 'deleted'}, and a "
            "new one would repeat any effects under new keys. Ask for a fresh key to start one"
        )
    return False, None


async def _may_have_acted(store: Store, run: Origin) -> bool:
    position = 0
    while True:
        page = await store.steps.page(run.id, run.organisation_id, position, 1_000)
        if any(step.kind in ("http", "action", "notify", "subflow") for step in page.steps):
            return True
        if not page.has_more:
            return False
        position = page.steps[-1].position + 1
