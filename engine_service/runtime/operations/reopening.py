"""Plans how a failed run goes back on the queue, with those of its children that go with it."""

from datetime import datetime
from typing import NamedTuple

from engine_service.capacity.slices import compute
from engine_service.core import needs
from engine_service.core.faults import Fault, quote
from engine_service.core.nodes.approval import Approval
from engine_service.core.nodes.concurrency import Queue
from engine_service.core.nodes.trigger import key_in_use
from engine_service.core.outcomes import Outcome
from engine_service.core.steps import Step
from engine_service.core.walk import Walk, stored, undos
from engine_service.core.walk.continuation import Continuation, Visit, Wait
from engine_service.core.walk.reopen import (
    Retry,
    children_of_undos,
    force_undos,
    has_undone,
    refused,
    stopped_at,
    strand_at_fault,
    subjects,
)
from engine_service.messages.runs import describe_run
from engine_service.runtime import states
from engine_service.runtime.driving import commits
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import Claim
from engine_service.runtime.services import Services
from engine_service.runtime.waits import cancelling
from engine_service.runtime.waits.queues import queues_of
from engine_service.store import Store
from engine_service.store.commits import Commit
from engine_service.store.errors import KeyTaken
from engine_service.store.records import Ending, Origin, RunRecord, WaitRow
from engine_service.store.sealing import opened
from ripresa.v1.reason_pb2 import (
    REASON_PARENT_FAILED,
    REASON_SUBFLOW_FAILED,
    REASON_UNDO_FAILED,
    REASON_UNSPECIFIED,
)

WHOLE = {"with_input": True, "with_continuation": True}
# The first is that of a run that was cancelled.
_HALTS_THE_ROOT = (REASON_UNSPECIFIED, REASON_PARENT_FAILED, REASON_UNDO_FAILED)


class Plan(NamedTuple):
    origin: Origin
    failed_at: datetime
    commit: Commit
    queues: list[Queue]
    # For a run that is to undo: the children that it waits for, which may have been retried,
    awaited: list[str]
    # and the runs below it that had failed when this was planned.
    failed_below: set[tuple[str, datetime]]


async def plan(
    services: Services,
    record: RunRecord,
    skip: needs.Reply | None,
    *,
    fresh_key: bool,
    to_undo: bool = False,
) -> list[Plan]:
    """For the run, and the children that failed it or were cancelled with it: none starts over."""
    origin, ending, now = record.origin, record.status, services.clock.now()
    assert isinstance(ending, Ending)
    assert record.input is not None
    flow, state = await services.graphs.of(origin, record.graph), await _state_of(services, record)
    failure = describe_run(record).failure
    failed_below = await services.store.runs.failed_below(origin.id) if to_undo else set()
    for visit in await _retried_children(services, state) if to_undo else ():
        visit.outcome = Outcome.UNKNOWN
    awaited = force_undos(state, failure, now) if to_undo else []
    holding = list(awaited)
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
        child = await services.store.runs.find(visit.subject_id, None, **WHOLE)
        is_culprit = strand is culprit
        # Nobody chose to cancel it: its branch, or its parent, was stopped by a failure elsewhere.
        was_halted = bool(strand.wait) and (strand is not state.root or reason in _HALTS_THE_ROOT)
        if child and strand.wait and child.state == "failed" and not child.was_stopped:
            standing.add(visit.subject_id)  # The run was abandoned before it heard of that.
        elif (
            child
            and (child.state != "cancelled" or was_halted)
            and not await has_undone_all(services, child)
        ):
            standing.add(visit.subject_id)
            its_reason = strand.failure.reason if strand.failure else reason
            has_failed_it = child.state == "failed" and its_reason == REASON_SUBFLOW_FAILED
            if has_failed_it or child.was_stopped or child.state == "cancelled":
                children.append((child, fresh_key and is_culprit))
        elif not (fresh_key or (is_culprit and skip)):
            await _check_start_over(services, visit.subject_id, child)

    retry = Retry(state, reason, now, standing, bool(skip), fresh_key)
    retry.reopen()
    claim = Claim(origin.id, epoch=0)
    run = await compute(ActiveRun.restored, services, origin, flow, record.input, state, claim)
    run.journal.steps += retry.steps
    if skip and culprit.wait:
        run.journal.steps += await compute(_skip, run.walk, culprit.wait, skip)
    [commit] = commits.as_commits(run, commits.status_of(run, now))
    plans = [Plan(origin, ending.ended_at, commit, await queues_of(run), awaited, failed_below)]
    for id in holding:
        child = await services.store.runs.find(id, None, **WHOLE)
        if child and child.state == "failed" and await has_work_to_undo(services, child):
            plans += await plan(services, child, None, fresh_key=False, to_undo=True)
    for child, its_fresh_key in children:
        try:
            plans += await plan(services, child, None, fresh_key=its_fresh_key)
        except Fault as fault:
            fault.message = f"its child {child.origin.id}: {fault.message}"
            raise
    return plans


async def carry_out(store: Store, plans: list[Plan]) -> None:
    for origin, failed_at, commit, _, awaited, failed_below in plans:
        try:
            epoch = await store.waits.reopen(origin.id, failed_at)
        except KeyTaken:
            raise key_in_use(origin.key) from None
        if epoch is None:
            raise refused("another call has just retried or deleted it")
        # A retry below it locks this run, so from here on there is none that this cannot see.
        if failed_below and not failed_below <= await store.runs.failed_below(origin.id):
            raise refused("another call has just retried or deleted a run below it; try again")
        commit.epoch = epoch
        await store.commits.write([commit])
        for child_id in awaited:
            await cancelling.cancel(store, child_id)


async def check_runs_above(services: Services, store: Store, record: RunRecord) -> None:
    """A child does its parent's work. If that is given up, nobody would undo what it did next.

    It locks those runs from the top down, so the answer holds until `store`'s transaction ends.
    """
    ids, origin = list[str](), record.origin
    while (id := origin.parent_run_id) and (above := await store.runs.find(id, None)):
        ids.insert(0, id)
        origin = above.origin
    locked = []
    for id in ids:
        await store.waits.lock(id)
        is_claimed = await store.runs.lock(id)
        if parent := await store.runs.find(id, None, **WHOLE):
            locked.append((parent, is_claimed))
    child = record
    for parent, is_claimed in reversed(locked):
        id = parent.origin.id
        if await _undoes_without(services, parent, child.origin.id):
            raise refused(f"the run {id} above it has begun to undo its work; start a new run")
        # A parked run looks at its child afresh, and so finds this one going on.
        will_look = child is record and not is_claimed
        if await _may_undo_without(services, parent, child, will_look=will_look):
            raise refused(f"the run {id} above it has yet to act on the failure; try again later")
        child = parent


async def _may_undo_without(
    services: Services, parent: RunRecord, child: RunRecord, *, will_look: bool
) -> bool:
    """Whether it is unfinished, and stands at a child that it takes to have nothing to undo."""
    if isinstance(parent.status, Ending) or child.state != "failed" or child.status.undos_left:
        return False
    for strand in (await _state_of(services, parent)).root.with_branches():
        if (visit := stopped_at(strand)) and visit.subject_id == child.origin.id:
            return not (strand.wait and will_look)
    return False


async def _undoes_without(services: Services, parent: RunRecord, child_id: str) -> bool:
    """Whether it has begun to undo everything, and none of the undos left is this child's."""
    if not await _is_undoing_all(services, parent):
        return False
    return child_id not in await compute(children_of_undos, await _state_of(services, parent))


async def has_work_to_undo(services: Services, record: RunRecord) -> bool:
    """For a failed run: its own, or what a retry has done below it."""
    if record.status.undos_left:
        return True
    return bool(await _retried_children(services, await _state_of(services, record)))


async def _retried_children(services: Services, state: Continuation) -> list[Visit]:
    """A child that failed with nothing to undo may have been retried by itself, and acted since.

    So may a run below that child.
    """
    visits = []
    for strand, visit in () if state.undoing else subjects(state):
        if visit is strand.failed and visit.outcome == Outcome.NOT_HAPPENED:
            child = await services.store.runs.find(visit.subject_id, None, **WHOLE)
            if child and (
                isinstance(child.status, WaitRow)
                or child.status.undos_left
                or (child.state == "failed" and await has_work_to_undo(services, child))
            ):
                visits.append(visit)
    return visits


async def has_undone_all(services: Services, record: RunRecord) -> bool:
    return not record.status.undos_left and await _is_undoing_all(services, record)


async def _is_undoing_all(services: Services, record: RunRecord) -> bool:
    """True too once the last undo has run."""
    if record.continuation is None:
        return False
    data = opened(services.vault, record.origin.id, record.continuation)
    return (await compute(stored.parse, data)).undoing.is_final


async def _state_of(services: Services, record: RunRecord) -> Continuation:
    origin, data = record.origin, record.continuation
    assert data is not None
    graph = (await services.graphs.of(origin, record.graph)).graph
    return await compute(states.load, services.vault, origin.id, data, graph, record.parts)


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
