"""The three ways to commit a run: keeping its claim, parking it, and ending it.

Each writes the journal and the continuation, and raises `ClaimLost` if the store refuses them.

A child that its parent drives is stored as late as can be. If it ends without having had to commit,
it joins its parent's journal. If it must commit, it takes its parent's journal along. Either way,
the child and the parent's note of it land together or not at all.
"""

from collections.abc import Awaitable, Sequence
from datetime import datetime, timedelta

from engine_service.capacity.memory import SMALL_BYTES, USUAL_GROWTH
from engine_service.capacity.slices import take_slice
from engine_service.core import needs
from engine_service.core.faults import short_name
from engine_service.core.limits import KIB
from engine_service.core.walk import stored
from engine_service.runtime import states
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.driving.journal import Journal, StoreAction
from engine_service.runtime.driving.wait_rows import wait_row
from engine_service.store import Store
from engine_service.store.commits import Commit, Receipt, part_rows
from engine_service.store.grouping import Blob
from engine_service.store.records import Ending, RunRecord, WaitRow
from engine_service.store.steps import into_rows

# A worker finds a wait that is due any later than this by polling.
_LONGEST_POLL = timedelta(seconds=1)
# What a parent's journal takes of children that have ended. Others commit by themselves.
_MOST_FINISHED_CHILDREN = 32
_LARGEST_FINISHED_CHILD = 64 * KIB

Status = Ending | WaitRow


def keep_claim(run: ActiveRun) -> Awaitable[RunRecord]:
    return commit_as(run, status_of(run, None))


def park(run: ActiveRun, until: datetime) -> Awaitable[RunRecord]:
    run.walk.park()
    status = status_of(run, until)
    own = as_commits(run, status)
    if not run.journal.children:  # If a child's key is taken, the walk has to go on without it.
        _close_walk(run)
    return _write(run, status, own)


async def end(run: ActiveRun, ending: needs.Ending) -> RunRecord:
    status = _ending(run, ending)
    own = as_commits(run, status)
    if run.unstored:  # If a stored run's cancel has been requested, its walk has to hear of that.
        _close_walk(run)
    if run.unstored and run.parent and not run.journal.actions:
        siblings, is_small = run.parent.journal.children, own[0].size <= _LARGEST_FINISHED_CHILD
        if is_small and len(siblings) + len(own) <= _MOST_FINISHED_CHILDREN:
            siblings += own
            return RunRecord(run.origin, status)
    return await _write(run, status, own)


def _close_walk(run: ActiveRun) -> None:
    """Before the last commit and not after it, so that the next run gets memory that is still in
    the processor's cache. That saves the engine a tenth of its work on a small run.
    """
    run.walk.close()
    run.journal.steps.clear()


def _ending(run: ActiveRun, ending: needs.Ending) -> Ending:
    now = run.services.clock.now()
    if isinstance(ending, needs.Succeeded):
        status = Ending("succeeded", now, Blob(ending.output))
        if ending.undos and run.origin.parent_run_id:
            status.undos_left = ending.undos.count(b"\n")
            data, state = stored.with_only_undos(ending.undos), run.walk.continuation
            seal = states.seal_for(run.services.vault, run.origin.id, state, run.flow.graph)
            status.continuation = Blob(seal.seal(data) if seal else data)
        return status
    status = Ending("cancelled", now, undos_left=run.walk.undos_left, continuation=_snapshot(run))
    if isinstance(ending, needs.Failed):
        failure, status.outcome = ending.failure, "failed"
        status.reason, status.node_id = short_name(failure.reason), failure.node_id
        status.message = failure.message.encode()
    return status


def status_of(run: ActiveRun, wake_at: datetime | None) -> WaitRow:
    """For an unfinished run: parked until `wake_at`, or with `None` still claimed."""
    if run.journal.steps or wake_at:
        run.attempts = 0
    return wait_row(run.walk, run.attempts, wake_at, _snapshot(run))


def _snapshot(run: ActiveRun) -> Blob:
    snapshot = states.snapshot(
        run.services.vault, run.origin.id, run.walk.continuation, run.flow.graph
    )
    run.journal.add_parts(snapshot)
    return Blob(snapshot.continuation)


def as_commits(run: ActiveRun, status: Status) -> list[Commit]:
    """The run's own commit, and then those of the children in its journal."""
    origin, journal, run.commits = run.origin, run.journal, run.commits + 1
    commit = Commit(
        origin.id,
        origin.organisation_id,
        len(origin.callers),
        run.claim.epoch,
        run.commits,
        into_rows(journal.steps),
        origin=origin if run.unstored else None,
        first=run.unstored,
        approvals=journal.approvals or None,
        signals=journal.signals or None,
        dropped_prefixes=journal.dropped_prefixes or None,
    )
    if run.command_ids:
        ended = run.command_ids.difference(wait.visit.subject_id for wait in run.walk.waits)
        run.command_ids -= ended
        journal.drop_commands(ended)
    commit.commands = journal.commands or None
    commit.dropped_commands = journal.dropped_commands or None
    if journal.parts:
        commit.parts = part_rows(journal.parts)
    if isinstance(status, WaitRow):
        commit.wait = status
    else:
        commit.ending, commit.parent_id = status, origin.parent_run_id
        commit.parent_epoch = run.parent.claim.epoch if run.parent else None
        commit.knows_of_cancel = run.walk.is_cancelled
        if status.outcome == "succeeded" and (prefixes := run.walk.continuation.prefixes):
            commit.parts = None
            commit.dropped_prefixes = [*journal.dropped_prefixes, *prefixes.numbers]
    return [commit, *journal.children]


def commit_as(run: ActiveRun, status: Status) -> Awaitable[RunRecord]:
    return _write(run, status, as_commits(run, status))


async def _write(run: ActiveRun, status: Status, own: list[Commit]) -> RunRecord:
    # From the top down: the nearest run that is stored or has no parent, and the children below it.
    runs: list[tuple[ActiveRun, Status]] = [(run, status)]
    while runs[0][0].unstored and (parent := runs[0][0].parent):
        runs.insert(0, (parent, status_of(parent, None)))
    commits: list[Commit] = []
    actions: list[StoreAction] = []
    places = []
    for each, its_status in runs:
        places.append(len(commits))
        commits += own if each is run else as_commits(each, its_status)
        actions += each.journal.actions
    for follower in commits[1:]:
        follower.leader_id, follower.leader_epoch = commits[0].run_id, commits[0].epoch

    if run.footprint and (size := sum(each.size for each in commits)) > SMALL_BYTES:
        await take_slice(for_bytes=USUAL_GROWTH * size)
    store = run.services.store
    if actions:
        receipts = await run.with_retries(_write_with_actions, store, commits, actions)
    else:
        receipts = await run.with_retries(store.commits.write, commits)
    for (each, its_status), place in zip(runs, places, strict=True):
        record = _after_commit(each, its_status, receipts[place])
    return record


async def _write_with_actions(
    store: Store, commits: list[Commit], actions: list[StoreAction]
) -> Sequence[Receipt | None]:
    async def work(transaction: Store) -> Sequence[Receipt | None]:
        receipts = await transaction.commits.write(commits)
        for action in actions if receipts[0] else ():
            await action(transaction)
        return receipts

    return await store.transaction(work)


def _after_commit(run: ActiveRun, status: Status, receipt: Receipt | None) -> RunRecord:
    """Tells whoever is to know: the metrics, the workers, and the callers who wait."""
    if receipt is None:
        raise ClaimLost(run.origin.id)
    services, has_due_run = run.services, False
    for child in run.journal.children:
        if child.ending:
            services.metrics.run_ended(child.ending.outcome)
        else:
            has_due_run = True
    services.dispatcher.note_deleted(run.journal.dropped_commands)
    if isinstance(status, Ending):
        services.metrics.run_ended(status.outcome)
        if run.has_places:
            services.allocator.hand_out_soon()
        has_due_run |= bool(run.origin.parent_run_id and not run.parent)
    else:
        run.journal = Journal()
        # A child that was not stored yet could not be asked along with its parent.
        is_parent_cancelled = run.parent and run.parent.claim.is_cancelled
        run.claim.is_cancelled |= bool(receipt.cancel_requested or is_parent_cancelled)
        if wake_at := receipt.wake_at:
            status.wake_at = wake_at
            has_due_run |= wake_at < services.clock.now() + _LONGEST_POLL
    if has_due_run:
        services.hints.send()
    record = RunRecord(run.origin, status)
    if run.unstored and run.on_stored:
        run.on_stored(record)
    run.unstored, run.claim.is_stored = None, True
    services.watchers.announce(record)
    return record
