"""What is done to a run from outside: signal, cancel, delete and abandon.

A signal is one statement. Each of the others is a transaction that locks the flow's row if it needs
it, then wait rows from the top down.
"""

from engine_service.runtime.operations import schedules
from engine_service.runtime.services import Services
from engine_service.runtime.waits.subflows import cancel_with_descendants
from engine_service.store import Store
from engine_service.store.records import Origin, RunRecord, WaitRow
from engine_service.store.runs import has_ended
from engine_service.store.signals import Signal
from engine_service.store.tokens import Caller
from service_common.waits import MOST_ATTEMPTS


async def signal(services: Services, signal: Signal) -> str:
    """Returns the id of the run that has the signal."""
    run_id = await services.store.signals.add(signal)
    services.hints.send()
    return run_id


async def cancel(services: Services, caller: Caller, run_id: str) -> RunRecord:
    record = await services.store.runs.get(run_id, caller.organisation_id)

    async def work(store: Store) -> None:
        if await _stop(services, store, record):
            await store.audit.record(caller, "CancelRun", run_id)

    await services.store.transaction(work)
    if (run := await _publish(services, record.origin)).state != "cancelled":
        raise has_ended(run_id)
    return run


async def delete(services: Services, caller: Caller, run_id: str) -> None:
    record = await services.store.runs.get(run_id, caller.organisation_id)

    async def work(store: Store) -> None:
        await _stop(services, store, record)
        if await store.runs.delete([run_id]):
            await store.audit.record(caller, "DeleteRun", run_id)

    await services.store.transaction(work)
    services.hints.send()


async def abandon(services: Services, run_id: str, organisation_id: int | None) -> bool:
    """Fails a run without walking it: whatever broke five resumes would break a sixth."""
    record = await services.store.runs.find(run_id, organisation_id)
    if not (
        record and isinstance(record.status, WaitRow) and record.status.attempts >= MOST_ATTEMPTS
    ):
        return False
    if await services.store.transaction(
        lambda store: _stop(services, store, record, if_out_of_attempts=True)
    ):
        await _publish(services, record.origin)
        return True
    return False


async def _stop(
    services: Services, store: Store, record: RunRecord, *, if_out_of_attempts: bool = False
) -> bool:
    """Ends a run, and cancels those below it. False if it had ended already."""
    origin, status = record.origin, record.status
    # Once it has left its trigger, a run is never again its flow's next.
    may_be_scheduled = origin.version and isinstance(status, WaitRow) and status.kind == "start"
    flow = await store.flows.lock(origin.organisation_id, origin.flow) if may_be_scheduled else None
    if origin.parent_run_id:
        await store.waits.nudge(origin.parent_run_id)
    if not await cancel_with_descendants(
        store, origin.id, only_if_out_of_attempts=if_out_of_attempts
    ):
        return False
    if flow and flow.next_run_id == origin.id:
        await schedules.schedule_next_tick(services, store, flow)
    services.metrics.run_ended("abandoned" if if_out_of_attempts else "cancelled")
    return True


async def _publish(services: Services, origin: Origin) -> RunRecord:
    if origin.parent_run_id:
        services.hints.send()
    record = await services.store.runs.get(origin.id, None)
    services.watchers.announce(record)
    return record
