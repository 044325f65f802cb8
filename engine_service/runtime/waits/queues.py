"""A wait for a place in the queues of a run's flow.

It is the whole run that waits, and not a strand: one that is retried needs a place again, wherever
its branches stand. So this wait comes before the driver, and the continuation knows nothing of it.
Nor does anything here give a place up. The store does, when the run's wait row goes.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from engine_service.capacity.slices import compute
from engine_service.core.nodes.concurrency import Queue, behind
from engine_service.core.steps import WAIT_KINDS
from engine_service.runtime.driving import commits
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.store import Store
from engine_service.store.places import QueueStatus
from engine_service.store.records import Origin, RunRecord, WaitRow
from ripresa.v1.continuation_pb2 import WAIT_KIND_QUEUE, WAIT_KIND_START


async def park_if_queued(
    run: ActiveRun, now: datetime, trace: dict[str, str] | None = None
) -> RunRecord | None:
    """`None` if the run may be driven. Else it has been parked, and is nudged when it may."""
    concurrency = run.flow.graph.trigger.concurrency
    if not (concurrency or run.has_places) or _is_before_its_start(run, now):
        return None
    if run.claim.is_cancelled and not _may_undo(run):
        return None  # It only has to end.
    status = None if run.unstored else await _look(run)
    if concurrency and not (status and status.has_joined):
        await _join(run, await compute(concurrency.queues, run.input), trace)
        status = await _look(run)
    run.has_places = True
    return await commits.commit_as(run, parked(run)) if status and status.is_queued else None


async def _join(run: ActiveRun, queues: list[Queue], trace: dict[str, str] | None) -> None:
    """With a commit, so that the runs of one caller are queued in the order of its calls."""
    origin, traces = run.origin, run.services.traces
    run.journal.actions.append(
        lambda store: store.places.join(origin.organisation_id, origin.flow, [origin.id], queues)
    )
    with traces.span("join the queue", run.walk.trace or trace):
        if not run.walk.trace and (own := traces.headers()):
            run.walk.trace = own
        await commits.keep_claim(run)


async def queues_of(run: ActiveRun) -> list[Queue]:
    """Those that a failed run must join again, to be retried or undone."""
    concurrency = run.flow.graph.trigger.concurrency
    return await compute(concurrency.queues, run.input) if concurrency else []


async def join_again(store: Store, runs: Iterable[tuple[Origin, list[Queue]]]) -> None:
    """For a failed run and the children that go on with it, parents first.

    A child does its parent's work, so it waits for the nearest run above that is queued.
    """
    leaders: dict[str | None, Origin] = {}
    for origin, queues in runs:
        join = partial(store.places.join, origin.organisation_id, run_ids=[origin.id])
        if leader := leaders.get(origin.parent_run_id):
            await join(leader.flow, queues=[behind(leader.id)], first_state="later")
            leaders[origin.id] = leader
        if queues:
            await join(origin.flow, queues=queues, first_state="later" if leader else "waiting")
            leaders[origin.id] = origin


def parked(run: ActiveRun) -> WaitRow:
    """The wait row of a queued run. Its time is only for a nudge that never comes."""
    row = commits.status_of(run, run.services.clock.now() + run.services.child_fallback)
    row.node_id, row.kind = run.flow.graph.trigger.id, WAIT_KINDS[WAIT_KIND_QUEUE]
    row.last_error = ""
    return row


def _may_undo(run: ActiveRun) -> bool:
    """A child, too, may have undos to hand over."""
    return bool(run.walk.undos_left) or any(wait.visit.subject_id for wait in run.walk.waits)


def _is_before_its_start(run: ActiveRun, now: datetime) -> bool:
    wait = run.walk.continuation.root.wait
    return bool(wait and wait.kind == WAIT_KIND_START and now < wait.until)


async def _look(run: ActiveRun) -> QueueStatus:
    return await run.with_retries(
        run.services.allocator.queue_status, run.origin.id, run.claim.epoch
    )
