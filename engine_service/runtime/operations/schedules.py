"""A schedule is its flow's next run, parked at its trigger. There is no second scheduler.

Whatever takes that run off its trigger locks the flow's row first, and leaves exactly one next run.
A schedule that is paused has none.
"""

from datetime import datetime

from engine_service.core.faults import Fault, quote
from engine_service.core.nodes.concurrency import BACKFILL
from engine_service.runtime.driving import commits
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.graphs import LoadedFlow
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.commits import FirstCommit
from engine_service.store.flows import FlowRow, no_flow
from engine_service.store.grouping import Blob
from engine_service.store.ids import new_id
from engine_service.store.records import Origin, WaitRow
from engine_service.store.ticks import Tick
from engine_service.store.tokens import Caller
from ripresa.v1.continuation_pb2 import WAIT_KIND_START
from ripresa.v1.reason_pb2 import Reason


def is_firing(run: ActiveRun, now: datetime) -> bool:
    wait, schedule = run.walk.continuation.root.wait, run.flow.graph.trigger.schedule
    return bool(schedule and wait and wait.kind == WAIT_KIND_START and now >= wait.until)


async def fire(services: Services, origin: Origin) -> None:
    """For a run whose tick has come: lines up the next. Raises `ClaimLost` if it is skipped."""

    async def work(store: Store) -> bool:
        row = await store.flows.lock(origin.organisation_id, origin.flow)
        if row.next_run_id != origin.id:
            return True  # It has fired before and was cut short, or a caller started it.
        if row.paused_by:  # An engine of an earlier release has lined it up.
            await discard_next(store, row)
            await store.flows.update(row)
            return False
        flow = await services.graphs.saved(origin.organisation_id, origin.flow, origin.version)
        if in_the_way := None if flow.graph.trigger.may_overlap else await _unfinished(store, row):
            await discard_next(store, row)
        else:
            row.last_run_id = origin.id
        tick = Tick(origin.started_at, None if in_the_way else origin.id, in_the_way)
        await store.ticks.record(row.organisation_id, row.name, [tick])
        await schedule_next_tick(services, store, row)
        return not in_the_way

    if not await services.store.transaction(work):
        raise ClaimLost(origin.id)


async def _unfinished(store: Store, row: FlowRow) -> str | None:
    """The run of the last tick that had one, or of a backfilled one, if it has not ended."""
    last = row.last_run_id and await store.runs.find(row.last_run_id, None)
    if last and isinstance(last.status, WaitRow):
        return last.origin.id
    return await store.places.any_in(row.organisation_id, row.name, BACKFILL)


async def pause(services: Services, caller: Caller, name: str) -> None:
    async def work(store: Store) -> None:
        row = await _lock(store, caller, name)
        if not row.schedule:
            raise no_schedule(name)
        if not row.paused_by:
            await discard_next(store, row)
            row.paused_by, row.tick = caller.name, None
            await store.flows.update(row)
            await store.audit.record(caller, "PauseFlow", name)

    await services.store.transaction(work)


async def unpause(services: Services, caller: Caller, name: str) -> datetime | None:
    """Gives the next tick. Those that the pause has passed are not made up."""

    async def work(store: Store) -> datetime | None:
        row = await _lock(store, caller, name)
        if row.paused_by:
            await discard_next(store, row)
            row.paused_by = row.tick = None
            await store.flows.update(row)
            if row.schedule:
                await schedule_next_tick(services, store, row)
            await store.audit.record(caller, "UnpauseFlow", name)
        return row.next_tick

    tick = await services.store.transaction(work)
    services.hints.send()
    return tick


async def _lock(store: Store, caller: Caller, name: str) -> FlowRow:
    if not (row := await store.flows.lock(caller.organisation_id, name)).exists:
        raise no_flow(name)
    return row


def no_schedule(name: str) -> Fault:
    return Fault(
        Reason.REASON_NO_SCHEDULE, f"{quote(name)} has no schedule: its trigger has no `cron`"
    )


async def schedule_next_tick(services: Services, store: Store, row: FlowRow) -> None:
    """Lines up the tick after the present one. Ticks that an outage has passed are not made up."""
    flow = await services.graphs.saved(row.organisation_id, row.name, row.newest)
    assert flow.graph.trigger.schedule
    after = max(filter(None, [row.tick, services.clock.now()]))
    await create_next_run(services, store, row, flow, flow.graph.trigger.schedule.tick_after(after))


async def create_next_run(
    services: Services, store: Store, row: FlowRow, flow: LoadedFlow, tick: datetime
) -> None:
    if row.paused_by:
        return await store.flows.update(row)
    run = run_for_tick(services, row, flow, tick, flow.saved_by, flow.saved_via, waits=True)
    row.tick, row.next_run_id = tick, run.origin.id
    await store.flows.update(row)
    await store.commits.write(commits.as_commits(run, commits.status_of(run, tick)))
    return None


def run_for_tick(
    services: Services,
    row: FlowRow,
    flow: LoadedFlow,
    tick: datetime,
    started_by: str,
    started_via: str,
    *,
    waits: bool = False,
) -> ActiveRun:
    """Not yet stored. If it `waits`, it is parked at its trigger until the tick."""
    origin = Origin(
        id=new_id(tick),
        organisation_id=row.organisation_id,
        flow=row.name,
        version=row.newest,
        labels={},
        key=None,
        parent_run_id=None,
        callers=[],
        started_by=started_by,
        started_via=started_via,
        started_at=tick,
    )
    first = FirstCommit(Blob(b"{}"))
    return ActiveRun.new(services, origin, flow, {}, first, tick if waits else None)


async def discard_next(store: Store, row: FlowRow) -> None:
    """It has done nothing yet, so it is simply removed."""
    if row.next_run_id:
        await store.waits.close(row.next_run_id)
        await store.runs.delete([row.next_run_id])
        row.next_run_id = None
