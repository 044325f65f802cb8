"""What is done to a run from outside: signal, cancel, delete and abandon.

A signal is one statement. Each of the others is a transaction that locks the flow's row if it needs
it, then wait rows from the top down.
"""

from collections.abc import Awaitable, Callable
from functools import partial

from engine_service.core.faults import Fault
from engine_service.runtime.operations import schedules
from engine_service.runtime.services import Services
from engine_service.runtime.waits import cancelling
from engine_service.store import Store
from engine_service.store.records import Origin, RunRecord, WaitRow
from engine_service.store.runs import has_ended
from engine_service.store.signals import Signal
from engine_service.store.tokens import Caller
from ripresa.v1.reason_pb2 import Reason
from service_common.waits import MOST_ATTEMPTS


async def signal(services: Services, signal: Signal) -> str:
    """Returns the id of the run that has the signal."""
    run_id = await services.store.signals.add(signal)
    services.hints.send()
    return run_id


async def cancel(
    services: Services, caller: Caller, run_id: str, *, skip_undo: bool = False
) -> RunRecord:
    record = await services.store.runs.get(run_id, caller.organisation_id)

    async def work(store: Store) -> bool:
        stop = partial(cancelling.cancel, store, run_id, skip_undo=skip_undo)
        if has_stopped := await _stop(services, store, record, stop):
            await store.audit.record(caller, "CancelRun", run_id, _detail(skip_undo))
        return has_stopped

    # Any other locks a parent's or a flow's row first, and a group would lock those in no order.
    if record.origin.parent_run_id or _may_be_scheduled(record):
        has_stopped = await services.store.transaction(work)
    else:
        has_stopped = await services.store.shared_transaction(record.origin, work)
    run = await _publish(services, record.origin)
    if not (has_stopped or run.state == "cancelled"):
        raise has_ended(run_id)
    if has_stopped and run.state == "cancelled":
        services.metrics.run_ended("cancelled")
    return run


async def delete(
    services: Services, caller: Caller, run_id: str, *, skip_undo: bool = False
) -> None:
    record = await services.store.runs.get(run_id, caller.organisation_id)

    async def work(store: Store) -> None:
        if await _stop(services, store, record, partial(close, store)):
            services.metrics.run_ended("cancelled")
        ended = await store.runs.find(run_id, None)
        if not skip_undo and ended and ended.state == "failed" and ended.status.undos_left:
            raise _owes_undos(run_id, "Undo it first")
        if await store.runs.delete([run_id]):
            await store.audit.record(caller, "DeleteRun", run_id, _detail(skip_undo))

    async def close(store: Store) -> bool:
        if not skip_undo and await cancelling.may_owe_undos(store, run_id):
            raise _owes_undos(run_id, "Cancel it, and wait for it to end")
        return await cancelling.close(store, run_id, skip_undo=skip_undo)

    await services.store.transaction(work)
    services.hints.send()


async def abandon(services: Services, run_id: str, organisation_id: int | None) -> bool:
    """Fails a run without walking it: whatever broke five resumes would break a sixth."""
    record = await services.store.runs.find(run_id, organisation_id)
    if not (
        record and isinstance(record.status, WaitRow) and record.status.attempts >= MOST_ATTEMPTS
    ):
        return False

    async def work(store: Store) -> bool:
        close = partial(cancelling.close, store, run_id, only_if_out_of_attempts=True)
        return await _stop(services, store, record, close)

    if has_stopped := await services.store.transaction(work):
        services.metrics.run_ended("abandoned")
        await _publish(services, record.origin)
    return has_stopped


async def _stop(
    services: Services, store: Store, record: RunRecord, stop: Callable[[], Awaitable[bool]]
) -> bool:
    """Sees to a run's schedule and its parent around `stop`, which says whether it has done so."""
    origin, flow = record.origin, None
    if _may_be_scheduled(record):
        flow = await store.flows.lock(origin.organisation_id, origin.flow)
    if origin.parent_run_id:
        await store.waits.nudge(origin.parent_run_id)
    if not await stop():
        return False
    if flow and flow.next_run_id == origin.id:
        await schedules.schedule_next_tick(services, store, flow)
    return True


def _may_be_scheduled(record: RunRecord) -> bool:
    """Once it has left its trigger, a run is never again its flow's next."""
    status = record.status
    return bool(record.origin.version and isinstance(status, WaitRow) and status.kind == "start")


def _detail(skip_undo: bool) -> dict[str, bool] | None:
    return {"skip_undo": True} if skip_undo else None


def _owes_undos(run_id: str, remedy: str) -> Fault:
    message = f"run {run_id} has undos that have not run. {remedy}, or ask to skip them"
    return Fault(Reason.REASON_UNDO_OWED, message)


async def _publish(services: Services, origin: Origin) -> RunRecord:
    record = await services.store.runs.get(origin.id, None)
    if origin.parent_run_id or isinstance(record.status, WaitRow):
        services.hints.send()
    services.watchers.announce(record)
    return record
