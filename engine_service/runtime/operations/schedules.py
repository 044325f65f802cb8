"""A schedule is its flow's next run, parked at its trigger. There is no second scheduler.

Whatever takes that run off its trigger locks the flow's row first, and leaves exactly one next run.
"""

from datetime import datetime

from engine_service.runtime.driving import commits
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.graphs import LoadedFlow
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.commits import FirstCommit
from engine_service.store.flows import FlowRow
from engine_service.store.grouping import Blob
from engine_service.store.ids import new_id
from engine_service.store.records import Origin, WaitRow
from ripresa.v1.continuation_pb2 import WAIT_KIND_START


def is_firing(run: ActiveRun, now: datetime) -> bool:
    wait, schedule = run.walk.continuation.root.wait, run.flow.graph.trigger.schedule
    return bool(schedule and wait and wait.kind == WAIT_KIND_START and now >= wait.until)


async def fire(services: Services, origin: Origin) -> None:
    """For a run whose tick has come: lines up the next. Raises `ClaimLost` if it is skipped."""

    async def work(store: Store) -> bool:
        row = await store.flows.lock(origin.organisation_id, origin.flow)
        if row.next_run_id != origin.id:
            return True  # It has fired before and was cut short, or a caller started it.
        last = row.last_run_id and await store.runs.find(row.last_run_id, None)
        is_skipped = bool(last and isinstance(last.status, WaitRow))
        if is_skipped:
            await discard_next(store, row)
        else:
            row.last_run_id = origin.id
        await schedule_next_tick(services, store, row)
        return not is_skipped

    if not await services.store.transaction(work):
        raise ClaimLost(origin.id)


async def schedule_next_tick(services: Services, store: Store, row: FlowRow) -> None:
    """Lines up the tick after the present one. Ticks that an outage has passed are not made up."""
    flow = await services.graphs.saved(row.organisation_id, row.name, row.newest)
    assert flow.graph.trigger.schedule
    after = max(filter(None, [row.tick, services.clock.now()]))
    await create_next_run(services, store, row, flow, flow.graph.trigger.schedule.tick_after(after))


async def create_next_run(
    services: Services, store: Store, row: FlowRow, flow: LoadedFlow, tick: datetime
) -> None:
    row.tick, row.next_run_id = tick, new_id(tick)
    await store.flows.update(row)
    origin = Origin(
        id=row.next_run_id,
        organisation_id=row.organisation_id,
        flow=row.name,
        version=row.newest,
        labels={},
        key=None,
        parent_run_id=None,
        callers=[],
        started_by=flow.saved_by,
        started_via=flow.saved_via,
        started_at=tick,
    )
    run = ActiveRun.new(services, origin, flow, {}, FirstCommit(Blob(b"{}")), tick)
    await store.commits.write(commits.as_commits(run, commits.status_of(run, tick)))


async def discard_next(store: Store, row: FlowRow) -> None:
    """It has done nothing yet, so it leaves no trace."""
    if row.next_run_id:
        await store.waits.close(row.next_run_id)
        await store.runs.delete([row.next_run_id])
        row.next_run_id = None
