"""Checks, saves and deletes flows."""

from functools import partial

from engine_service.capacity.slices import compute
from engine_service.core.faults import Fault
from engine_service.core.findings import Findings, InvalidGraph
from engine_service.core.graph import Graph, examine
from engine_service.core.graph.calls import CALLS_CHECKED, check_input
from engine_service.core.graph.layouts import checked_layout
from engine_service.core.graph.ties import Callee, Ties
from engine_service.core.people import groups_in
from engine_service.runtime.graphs import LoadedFlow
from engine_service.runtime.operations import schedules
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.flows import FlowRow, FlowVersion, no_flow
from engine_service.store.tokens import Caller
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason


async def review(
    services: Services, organisation_id: int, spec: graph_pb2.Graph
) -> tuple[Graph | None, Findings, Ties]:
    """Examines a graph by itself, and then against what the organisation has."""
    store = services.store
    async with services.admission.checking(organisation_id, [spec]):
        graph, findings, ties = await compute(examine, spec)
    if ties.calls:
        known = await store.flows.calls(organisation_id, ties.callees)
        await compute(partial(ties.check_calls, is_all=True), known, findings)
        for node, callee in ties.calls[:CALLS_CHECKED]:
            if graph and (called := await _graph_of(services, organisation_id, callee)):
                await compute(check_input, node, called.graph, findings)
    if ties.members:
        await _check_people(store, organisation_id, ties, findings)
    if ties.emails:
        await compute(ties.check_emails, services.mail_domains, findings)
    if ties.connections:
        names = {name for _, _, name in ties.connections}
        origins = await store.connections.origins(organisation_id, names)
        await compute(ties.check_connections, origins, findings)
    return graph, findings, ties


async def _check_people(store: Store, organisation_id: int, ties: Ties, findings: Findings) -> None:
    names = {name for _, _, name in ties.members}
    wanted = groups_in(names)
    groups = await store.groups.named(organisation_id, wanted) if wanted else {}
    names.update(name for group in groups.values() for name in group.members)
    members = await store.members.named(organisation_id, names)
    await compute(ties.check_members, members, findings)
    if wanted:
        filled = {
            name: [members[each] for each in group.members if each in members]
            for name, group in groups.items()
        }
        await compute(ties.check_groups, filled, findings)


async def _graph_of(services: Services, organisation_id: int, callee: Callee) -> LoadedFlow | None:
    versions = await services.store.flows.versions(organisation_id, callee.flow)
    if (version := callee.version or versions.stop - 1) in versions:
        try:
            return await services.graphs.saved(organisation_id, callee.flow, version)
        except Fault as fault:
            if fault.reason != Reason.REASON_GRAPH_UNREADABLE:
                raise
    return None


async def save(
    services: Services,
    caller: Caller,
    spec: graph_pb2.Graph,
    expected: int | None,
    layout: graph_pb2.Layout | None,
) -> tuple[FlowVersion, Findings]:
    name, organisation_id = spec.name, caller.organisation_id
    graph, findings, ties = await review(services, organisation_id, spec)
    if not name:
        findings.error(Reason.REASON_FIELD_MISSING, "", "name", "a saved flow needs a name")
    if graph is None or findings.errors:
        raise InvalidGraph(findings)
    data, schedule = spec.SerializeToString(deterministic=True), graph.trigger.schedule
    layout = None if layout is None else checked_layout(layout, spec)
    added: FlowVersion | None = None

    async def work(store: Store) -> FlowVersion:
        nonlocal added
        row = await store.flows.lock(organisation_id, name)
        # This runs again if the answer to its commit is lost, and is in no conflict with itself.
        if (
            added
            and added.version <= row.newest
            and added == await store.flows.read(organisation_id, name, added.version)
        ):
            return added
        newest = _check_version(row, name, expected)
        if layout is not None:
            await store.layouts.save(organisation_id, name, layout)
        if newest and (kept := await store.flows.read(organisation_id, name, newest)).graph == data:
            return kept
        row.newest, row.event = row.newest + 1, graph.trigger.event
        await store.flows.add_version(caller, name, row.newest, data, ties.callees)
        await store.routes.set_signal_events(
            organisation_id, name, graph.trigger.routes.signal_events
        )
        await store.audit.record(caller, "SaveFlow", name, {"version": row.newest})

        limits = graph.trigger.concurrency.limits if graph.trigger.concurrency else None
        if limits != row.concurrency:
            row.concurrency = limits
            await store.places.review(organisation_id, name)

        await schedules.discard_next(store, row)
        before, row.schedule = (
            row.schedule,
            f"{schedule.cron} {schedule.zone}" if schedule else None,
        )
        if schedule:
            # The same schedule keeps its tick, so one that is just falling due is not lost.
            tick = (before == row.schedule and row.tick) or schedule.tick_after(
                services.clock.now()
            )
            await schedules.create_next_run(
                services, store, row, LoadedFlow(graph, caller.name, caller.via), tick
            )
        else:
            await store.flows.update(row)
        added = await store.flows.read(organisation_id, name, row.newest)
        return added

    saved = await services.store.transaction(work)
    services.graphs.versions.cache_invalidate(organisation_id, name)
    if graph.trigger.concurrency:
        services.allocator.hand_out_soon()
    if schedule:
        services.hints.send()
    return saved, findings


async def delete(
    services: Services, caller: Caller, name: str, expected: int | None = None
) -> None:
    async def work(store: Store) -> None:
        row = await store.flows.lock(caller.organisation_id, name)
        if not row.exists:
            raise no_flow(name)
        _check_version(row, name, expected)
        await schedules.discard_next(store, row)
        row.oldest, row.event, row.schedule = row.newest + 1, None, None
        row.paused_by = None
        await store.flows.update(row)
        await store.layouts.delete(caller.organisation_id, name)
        await store.audit.record(caller, "DeleteFlow", name)

    await services.store.transaction(work)


def _check_version(row: FlowRow, name: str, expected: int | None) -> int:
    """Gives the newest version, or 0 if there is no such flow."""
    if expected not in (None, newest := row.newest if row.exists else 0):
        message = f"the newest version of `{name}` is {newest}, not {expected}"
        raise Fault(Reason.REASON_VERSION_CONFLICT, message, version=str(newest))
    return newest
