"""`RetryRun` and `UndoRun`: each puts a failed run back on the queue."""

import contextlib

from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.findings import Findings
from engine_service.core.walk.reopen import refused
from engine_service.messages.runs import describe_run
from engine_service.runtime import kept_signals
from engine_service.runtime.driving import commits
from engine_service.runtime.driving.claims import Claim
from engine_service.runtime.operations import relocate, reopening
from engine_service.runtime.operations.resume import load_claimed
from engine_service.runtime.services import Services
from engine_service.runtime.waits import cancelling
from engine_service.runtime.waits.queues import join_again
from engine_service.store import Store
from engine_service.store.records import RunRecord, WaitRow
from engine_service.store.routes import RunKey
from engine_service.store.tokens import Caller
from ripresa.v1.reason_pb2 import REASON_RETRY_REFUSED, REASON_UNDO_FAILED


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
    record = await services.store.runs.get(run_id, caller.organisation_id, **reopening.WHOLE)
    is_unfinished = isinstance(record.status, WaitRow) and not (skip or (fresh_key and not version))
    if not (is_unfinished or record.state == "failed"):
        raise refused("it has not failed")
    goes_forwards = not is_unfinished and describe_run(record).failure.reason != REASON_UNDO_FAILED
    move = relocate.Plan(record)
    if version:
        overrules = not is_unfinished and bool(skip or fresh_key)
        move = await relocate.plan(
            services, caller, record, version, fresh_key=fresh_key, overrules_failure=overrules
        )
        move.insist()
    plans = []
    if not is_unfinished:
        plans = await reopening.plan(services, move.run, skip, fresh_key=fresh_key)

    async def work(store: Store) -> None:
        if goes_forwards:
            await reopening.check_runs_above(services, store, record)
        if not await move.carry_out(store, caller):
            raise refused("it has changed since it was read; try again")
        if is_unfinished and not (
            move.is_due
            or await store.waits.retry_now(run_id)
            or await _end_pauses(services, store, run_id)
        ):
            raise refused("it has not failed, and is not parked to try again")
        await reopening.carry_out(store, plans)
        await join_again(store, ((each.origin, each.queues) for each in plans))
        how = {"skip": bool(skip), "fresh_key": fresh_key}
        await store.audit.record(caller, "RetryRun", run_id, how)
        if dry_run:
            raise _RollBack

    if dry_run:
        with contextlib.suppress(_RollBack):
            await services.store.transaction(work)
        return record, move.findings
    # An unfinished run may well be refused half way, which would undo a whole group's work.
    # A child locks the runs above it first, and a group would lock those in no order.
    if is_unfinished or record.origin.parent_run_id:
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
    record = await services.store.runs.get(run_id, caller.organisation_id, **reopening.WHOLE)
    status = record.status
    is_undoing = isinstance(status, WaitRow) and status.undoing
    if is_undoing or await reopening.has_undone_all(services, record):
        return record
    unfinished, _ = await services.store.runs.children(run_id)
    if record.state != "failed" or not (
        unfinished or await reopening.has_work_to_undo(services, record)
    ):
        why = "it has none" if record.state == "failed" else "it has not failed"
        raise Fault(REASON_RETRY_REFUSED, f"cannot run the run's undos: {why}")
    plans = await reopening.plan(services, record, None, fresh_key=False, to_undo=True)

    async def work(store: Store) -> None:
        await reopening.carry_out(store, plans[:1])
        for child in unfinished:  # They were left running when the run was abandoned.
            await cancelling.cancel(store, child)
        await reopening.carry_out(store, plans[1:])
        await join_again(store, ((each.origin, each.queues) for each in plans))
        await store.audit.record(caller, "UndoRun", run_id)

    await services.store.transaction(work)
    services.hints.send()
    return await services.store.runs.get(run_id, None)


async def _end_pauses(services: Services, store: Store, run_id: str) -> bool:
    """For a run parked between two attempts of an effect. If false, roll the transaction back."""
    if (claimed := await store.waits.claim(run_id, None, None)) is None:
        return False
    run = await load_claimed(services, store, claimed, Claim(run_id, claimed.epoch))
    if run is None or not run.walk.end_pauses(now := services.clock.now()):
        return False
    await store.commits.write(commits.as_commits(run, commits.status_of(run, now)))
    return True
