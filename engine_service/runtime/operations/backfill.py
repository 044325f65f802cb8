"""`BackfillFlow`: gives a run to each past tick that has had none."""

from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from engine_service.capacity.slices import compute
from engine_service.core.faults import Fault, quote
from engine_service.core.nodes.concurrency import BACKFILL
from engine_service.core.times import write_time
from engine_service.runtime.driving import commits
from engine_service.runtime.graphs import LoadedFlow
from engine_service.runtime.operations import schedules
from engine_service.runtime.services import Services
from engine_service.runtime.waits import queues
from engine_service.store import Store
from engine_service.store.commits import Commit
from engine_service.store.flows import FlowRow, pick
from engine_service.store.ticks import Tick
from engine_service.store.tokens import Caller
from ripresa.v1.reason_pb2 import Reason

_MOST_TICKS = 10_000
# Each transaction holds the flow's row, and so holds up its schedule.
_TICKS_IN_A_TRANSACTION = 100


class Backfilled(NamedTuple):
    ticks: int
    started: int


async def backfill(
    services: Services, caller: Caller, name: str, first: datetime, last: datetime, *, dry_run: bool
) -> Backfilled:
    organisation_id = caller.organisation_id
    version = pick(await services.store.flows.versions(organisation_id, name), name, 0)
    flow = await services.graphs.saved(organisation_id, name, version)
    if (schedule := flow.graph.trigger.schedule) is None:
        raise schedules.no_schedule(name)
    last = min(last, services.clock.now())
    times = await compute(schedule.ticks_between, first, last, _MOST_TICKS + 1)
    if len(times) > _MOST_TICKS:
        message = f"a backfill may span {_MOST_TICKS:,} ticks; end it at {_second(times[-2])}"
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)

    async def work(some: list[datetime], store: Store) -> int:
        row = await store.flows.lock(organisation_id, name)
        if row.newest != version or not row.exists:
            message = f"{quote(name)} has changed meanwhile; ask again for the ticks that are left"
            raise Fault(Reason.REASON_VERSION_CONFLICT, message, version=str(row.newest))
        if forgotten := await store.ticks.forgotten(organisation_id, name, some[0], times[-1]):
            message = (
                f"retention has removed the ticks from {' to '.join(map(_second, forgotten))}, so "
                "a backfill could run one twice; give a span before or after those"
            )
            raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)
        missed = await store.ticks.without_run(organisation_id, name, some)
        if missed and not dry_run:
            await _start(services, store, caller, row, flow, missed)
        return len(missed)

    started = 0
    for at in range(0, len(times), _TICKS_IN_A_TRANSACTION):
        some = times[at : at + _TICKS_IN_A_TRANSACTION]
        started += await services.store.transaction(partial(work, some))
        services.allocator.hand_out_soon()
        services.hints.send()
    return Backfilled(len(times), started)


async def _start(
    services: Services,
    store: Store,
    caller: Caller,
    row: FlowRow,
    flow: LoadedFlow,
    times: list[datetime],
) -> None:
    trigger, now = flow.graph.trigger, services.clock.now()
    its_queues = [] if trigger.may_overlap else [BACKFILL]
    its_queues += trigger.concurrency.queues({}) if trigger.concurrency else []
    first_commits, ticks = list[Commit](), list[Tick]()
    for index, time in enumerate(times):
        run = schedules.run_for_tick(services, row, flow, time, caller.name, caller.via)
        # Workers pick the runs that have been due longest.
        due = commits.status_of(run, now + timedelta(microseconds=index))
        first_commits += commits.as_commits(run, queues.parked(run) if its_queues else due)
        ticks.append(Tick(time, run.origin.id, backfilled_by=caller.name))
    await store.commits.write(first_commits)
    await store.ticks.record(row.organisation_id, row.name, ticks)

    join = partial(store.places.join, row.organisation_id, row.name)
    if row.last_run_id and not trigger.may_overlap:
        await join([row.last_run_id], [BACKFILL], first_state="granted")
    if its_queues:
        await join([commit.run_id for commit in first_commits], its_queues)
    span = {"from": _second(times[0]), "to": _second(times[-1]), "started": len(times)}
    await store.audit.record(caller, "BackfillFlow", row.name, span)


def _second(time: datetime) -> str:
    return write_time(time, "seconds")
