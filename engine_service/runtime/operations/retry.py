"""`RetryRun` and `UndoRun`: each puts a failed run back on the queue."""

import contextlib
from datetime import datetime
from typing import NamedTuple

from engine_service.capacity.slices import compute
from engine_service.core import needs
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import Findings
from engine_service.core.nodes.approval import Approval
from engine_service.core.nodes.concurrency import Queue
from engine_service.core.nodes.trigger import key_in_use
from engine_service.core.outcomes import Outcome
from engine_service.core.steps import Step
from engine_service.core.walk import Walk, stored, undos
from engine_service.core.walk.continuation import Continuation, Wait
from engine_service.core.walk.reopen import (
    Retry,
    children_of_undos,
    force_undos,
    has_undone,
    refused,
    strand_at_fault,
    subjects,
)
from engine_service.messages.runs import describe_run
from engine_service.runtime import kept_signals, states
from engine_service.runtime.driving import commits
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import Claim
from engine_service.runtime.operations import relocate
from engine_service.runtime.operations.resume import load_claimed
from engine_service.runtime.services import Services
from engine_service.runtime.waits import cancelling
from engine_service.runtime.waits.queues import join_again, queues_of
from engine_service.store import Store
from engine_service.store.commits import Commit
from engine_service.store.errors import KeyTaken
from engine_service.store.records import Ending, Origin, RunRecord, WaitRow
from engine_service.store.routes import RunKey
from engine_service.store.sealing import opened
from engine_service.store.tokens import Caller
from ripresa.v1.reason_pb2 import (
    REASON_PARENT_FAILED,
    REASON_RETRY_REFUSED,
    REASON_SUBFLOW_FAILED,
    REASON_UNDO_FAILED,
    REASON_UNSPECIFIED,
)

_WHOLE = {"with_input": True, "with_continuation": True}
# The first is that of a run that was cancelled.
_HALTS_THE_ROOT = (REASON_UNSPECIFIED, REASON_PARENT_FAILED, REASON_UNDO_FAILED)


class _Plan(NamedTuple):
    origin: Origin
    failed_at: datetime
    commit: Commit
    queues: list[Queue]


class _RollBack(Exception):
    """Ends the transaction of a dry run, which has met every refusal that a real one would."""


async def retry(
    services: Services,
    caller: Caller,
    run_id: str,
    skip: needs.Reply | None,
    *,
    fresh_key: bool,
    version: int,
    dry_run: bool,
) -> tuple[RunRecord, Findings]:
    record = await services.store.runs.get(run_id, caller.organisation_id, **_WHOLE)
    is_unfinished = isinstance(record.status, WaitRow) and not (skip or (fresh_key and not version))
    if not (is_unfinished or record.state == "failed"):
        raise refused("it has not failed")
    if not is_unfinished and describe_run(record).failure.reason != REASON_UNDO_FAILED:
        await _check_runs_above(services, record.origin)
    move = relocate.Plan(record)
    if version:
        overrules = not is_unfinished and bool(skip or fresh_key)
        move = await relocate.plan(
            services, caller, record, version, fresh_key=fresh_key, overrules_failure=overrules
        )
        move.insist()
    plans = [] if is_unfinished else await _plan(services, move.run, skip, fresh_key=fresh_key)

    async def work(store: Store) -> None:
        if not await move.carry_out(store, caller):
            raise refused("it has changed since it was read; try again")
        if is_unfinished and not (
            move.is_due
            or await store.waits.retry_now(run_id)
            or await _end_pauses(services, store, run_id)
        ):
            raise refused("it has not failed, and is not parked to try again")
        await _carry_out(store, plans)
        await join_again(store, ((each.origin, each.queues) for each in plans))
        how = {"skip": bool(skip), "fresh_key": fresh_key}
        await store.audit.record(caller, "RetryRun", run_id, how)
        if dry_run:
            raise _RollBack

    if dry_run:
        with contextlib.suppress(_RollBack):
            await services.store.transaction(work)
        return record, move.findings
    if is_unfinished:  # It may well be refused half way, which would undo a whole group's work.
        await services.store.transaction(work)
    else:
        await services.store.shared_transaction(record.origin, work)
    for origin in (each.origin for each in plans):
        if origin.key:
            key = RunKey(origin.organisation_id, origin.flow, origin.key)
            await kept_signals.collect(services.store, key, origin.id)
    services.hints.send()
    return await services.store.runs.get(run_id, None), move.findings


async def undo(services: Services, caller: Caller, run_id: str) -> RunRecord:
    record = await services.store.runs.get(run_id, caller.organisation_id, **_WHOLE)
    status = record.status
    if (isinstance(status, WaitRow) and status.undoing) or await _has_undone(services, record):
        return record
    unfinished, _ = await services.store.runs.children(run_id)
    if record.state != "failed" or not (status.undos_left or unfinished):
        why = "it has none" if record.state == "failed" else "it has not failed"
        raise Fault(REASON_RETRY_REFUSED, f"cannot run the run's undos: {why}")
    plans = await _plan(services, record, None, fresh_key=False, to_undo=True)

    async def work(store: Store) -> None:
        await _carry_out(store, plans[:1])
        for child in unfinished:  # They were left running when the run was abandoned.
            await cancelling.cancel(store, child)
        await _carry_out(store, plans[1:])
        await join_again(store, ((each.origin, each.queues) for each in plans))
        await store.audit.record(caller, "UndoRun", run_id)

    await services.store.transaction(work)
    services.hints.send()
    return await services.store.runs.get(run_id, None)


async def _carry_out(store: Store, plans: list[_Plan]) -> None:
    for origin, failed_at, commit, _ in plans:
        try:
            epoch = await store.waits.reopen(origin.id, failed_at)
        except KeyTaken:
            raise key_in_use(origin.key) from None
        if epoch is None:
            raise refused("another call has just retried or deleted it")
        commit.epoch = epoch
        await store.commits.write([commit])


async def _has_undone(services: Services, record: RunRecord) -> bool:
    return not record.status.undos_left and await _is_undoing_all(services, record)


async def _is_undoing_all(services: Services, record: RunRecord) -> bool:
    """True too once the last undo has run."""
    if record.continuation is None:
        return False
    data = opened(services.vault, record.origin.id, record.continuation)
    return (await compute(stored.parse, data)).undoing.is_final


async def _check_runs_above(services: Services, origin: Origin) -> None:
    """A child does its parent's work. If that is given up, nobody would undo what it did next."""
    find = services.store.runs.find
    while (id := origin.parent_run_id) and (parent := await find(id, None, **_WHOLE)):
        if await _undoes_without(services, parent, origin.id):
            raise refused(f"the run {id} above it has begun to undo its work; start a new run")
        origin = parent.origin


async def _undoes_without(services: Services, parent: RunRecord, child_id: str) -> bool:
    """Whether it has begun to undo everything, and none of the undos left is this child's."""
    origin, data = parent.origin, parent.continuation
    if data is None or not await _is_undoing_all(services, parent):
        return False
    flow = await services.graphs.of(origin, parent.graph)
    state = await compute(states.load, services.vault, origin.id, data, flow.graph, parent.parts)
    return child_id not in await compute(children_of_undos, state)


async def _end_pauses(services: Services, store: Store, run_id: str) -> bool:
    """For a run parked between two attempts of an effect. If false, roll the transaction back."""
    if (claimed := await store.waits.claim(run_id, None, None)) is None:
        return False
    run = await load_claimed(services, store, claimed, Claim(run_id, claimed.epoch))
    if run is None or not run.walk.end_pauses(now := services.clock.now()):
        return False
    await store.commits.write(commits.as_commits(run, commits.status_of(run, now)))
    return True


async def _plan(
    services: Services,
    record: RunRecord,
    skip: needs.Reply | None,
    *,
    fresh_key: bool,
    to_undo: bool = False,
) -> list[_Plan]:
    """For the run, and the children that failed it or were cancelled with it: none starts over."""
    origin, ending, now = record.origin, record.status, services.clock.now()
    assert isinstance(ending, Ending)
    assert record.input is not None
    assert record.continuation is not None
    flow = await services.graphs.of(origin, record.graph)
    state = await compute(
        states.load, services.vault, origin.id, record.continuation, flow.graph, record.parts
    )
    failure = describe_run(record).failure
    if to_undo and not state.undoing:
        await _doubt_retried_children(services.store, state)
    holding = force_undos(state, failure, now) if to_undo else []
    if has_undone(state):
        raise refused("its undos have run, so it cannot go forwards again; start a new run")
    culprit, reason = strand_at_fault(state), failure.reason

    standing, children = set[str](), list[tuple[RunRecord, bool]]()
    for strand, visit in subjects(state):
        if isinstance(visit.node, Approval):
            approval = await services.store.approvals.look(visit.subject_id, origin.organisation_id)
            if approval.outcome != "withdrawn":
                standing.add(visit.subject_id)
            continue
        if undos.is_left_to_child(visit.node):
            standing.add(visit.subject_id)
            if not skip:
                holding.append(visit.subject_id)
            continue
        child = await services.store.runs.find(visit.subject_id, None, **_WHOLE)
        is_culprit = strand is culprit
        # Nobody chose to cancel it: its branch, or its parent, was stopped by a failure elsewhere.
        was_halted = bool(strand.wait) and (strand is not state.root or reason in _HALTS_THE_ROOT)
        if child and strand.wait and child.state == "failed" and not child.was_stopped:
            standing.add(visit.subject_id)  # The run was abandoned before it heard of that.
        elif (
            child
            and (child.state != "cancelled" or was_halted)
            and not await _has_undone(services, child)
        ):
            standing.add(visit.subject_id)
            its_reason = strand.failure.reason if strand.failure else reason
            has_failed_it = child.state == "failed" and its_reason == REASON_SUBFLOW_FAILED
            if has_failed_it or child.was_stopped or child.state == "cancelled":
                children.append((child, fresh_key and is_culprit))
        elif not (fresh_key or (is_culprit and skip)):
            await _check_start_over(services, visit.subject_id, child)

    reopening = Retry(state, reason, now, standing, bool(skip), fresh_key)
    reopening.reopen()
    claim = Claim(origin.id, epoch=0)
    run = await compute(ActiveRun.restored, services, origin, flow, record.input, state, claim)
    run.journal.steps += reopening.steps
    if skip and culprit.wait:
        run.journal.steps += await compute(_skip, run.walk, culprit.wait, skip)
    [commit] = commits.as_commits(run, commits.status_of(run, now))
    plans = [_Plan(origin, ending.ended_at, commit, await queues_of(run))]
    for id in holding:
        child = await services.store.runs.find(id, None, **_WHOLE)
        if child and child.state == "failed" and child.status.undos_left:
            plans += await _plan(services, child, None, fresh_key=False, to_undo=True)
    for child, its_fresh_key in children:
        try:
            plans += await _plan(services, child, None, fresh_key=its_fresh_key)
        except Fault as fault:
            fault.message = f"its child {child.origin.id}: {fault.message}"
            raise
    return plans


async def _doubt_retried_children(store: Store, state: Continuation) -> None:
    """A child that failed with nothing to undo may have been retried by itself, and acted since."""
    for strand, visit in subjects(state):
        if visit is strand.failed and visit.outcome == Outcome.NOT_HAPPENED:
            child = await store.runs.find(visit.subject_id, None)
            if child and (isinstance(child.status, WaitRow) or child.status.undos_left):
                visit.outcome = Outcome.UNKNOWN


def _skip(walk: Walk, wait: Wait, output: needs.Reply) -> list[Step]:
    try:
        return walk.skip(wait, output)
    except Fault as fault:
        node = wait.visit.node
        why = node.discreet(fault).message
        raise refused(f"with that output, {quote(node.id)} would fail: {why}") from None


async def _check_start_over(services: Services, child_id: str, child: RunRecord | None) -> None:
    if child and child.continuation:
        # Raises if there is no key. Its steps would then leave out what it had in flight.
        opened(services.vault, child_id, child.continuation)
    if child is None or await _may_have_acted(services.store, child.origin):
        what = "deleted" if child is None else "undone" if child.state == "failed" else "cancelled"
        raise refused(
            f"its child {child_id} was {what}, and a "
            "new one would repeat any effects under new keys. Ask for a fresh key to start one"
        )


async def _may_have_acted(store: Store, run: Origin) -> bool:
    position = 0
    while True:
        page = await store.steps.page(run.id, run.organisation_id, position, 1_000)
        if any(step.kind in ("http", "action", "notify", "subflow") for step in page.steps):
            return True
        if not page.has_more:
            return False
        position = page.steps[-1].position + 1
