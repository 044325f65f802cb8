"""Makes ready the child of a `subflow` node."""

import msgspec

from engine_service.capacity.turns import compute
from engine_service.core import limits, needs
from engine_service.core.graph.ties import Callee, check_descent, not_found
from engine_service.runtime.driving.journal import Journal, new_journal
from engine_service.store.commits import Start
from engine_service.store.grouping import Blob
from engine_service.store.ids import new_id
from engine_service.store.records import Origin
from engine_service.store.runs import key_in_use


async def begin(parent: Journal, call: needs.Call) -> Journal:
    """Raises the fault with which the node is to fail. Nothing is stored yet."""
    services, origin, callee = parent.services, parent.origin, Callee(call.flow, call.version)
    store, organisation_id = services.store, origin.organisation_id

    chain, known = [*origin.callers, origin.flow], {}
    if len(chain) >= limits.CHAIN:
        known = await parent.retry_while_database_is_down(
            store.flows.calls, organisation_id, [callee]
        )
    check_descent(chain, callee, known)

    versions = await parent.retry_while_database_is_down(
        store.flows.versions, organisation_id, call.flow
    )
    if not versions or (version := call.version or versions[-1]) not in versions:
        raise not_found(callee)
    flow = await parent.retry_while_database_is_down(
        services.graphs.saved, organisation_id, call.flow, version
    )
    key = await compute(flow.graph.trigger.admit, call.input)

    now = services.clock.now()
    childs_origin = msgspec.structs.replace(
        origin,
        id=new_id(now),
        flow=call.flow,
        version=version,
        key=key,
        parent_run_id=origin.id,
        callers=chain,
        started_at=now,
    )
    await check_key(parent, childs_origin)
    child = new_journal(services, childs_origin, flow, call.input, Start(Blob(call.input_json)))
    child.parent = parent
    return child


async def check_key(parent: Journal, child: Origin) -> None:
    by_key = parent.services.store.runs.by_key
    if child.key and await parent.retry_while_database_is_down(
        by_key, child.organisation_id, child.flow, child.key
    ):
        raise key_in_use(child.key)
