"""Starts a run. Nothing is stored, and nothing done, before its first commit."""

import asyncio

import msgspec
import uuid_utils

from engine_service.core.faults import Fault, quote
from engine_service.core.values import Json, decode, same
from engine_service.core.walk import Walk
from engine_service.runtime.driver import Driver
from engine_service.runtime.services import Services
from engine_service.runtime.tasks import log
from engine_service.runtime.watchers import STOPPED, stopping
from engine_service.store.commits import FIRST_EPOCH, Start
from engine_service.store.database import Unavailable
from engine_service.store.runs import Origin
from ripresa.v1.reason_pb2 import Reason
from ripresa.v1.run_pb2 import Run, RunState


class Order(msgspec.Struct):
    """What a caller asks to have run."""

    organisation_id: int
    member: str
    flow: str
    # 0 for the newest, and for an inline graph.
    version: int
    graph: bytes | None
    input: Json
    input_json: bytes
    request_id: str | None
    labels: dict[str, str]

    @property
    def wants_newest(self) -> bool:
        return self.graph is None and not self.version


async def start(services: Services, order: Order, *, detach: bool) -> tuple[Run, bool]:
    """Returns the run, and whether it was this call that started it."""
    if services.draining.is_set():
        raise stopping()
    run_id = str(uuid_utils.uuid7())
    # In a task of its own, as the run must go on if its caller hangs up.
    run = await asyncio.shield(services.walks.spawn(_store(services, order, run_id)))
    if not detach:
        run = await services.watchers.until(STOPPED, run.id, order.organisation_id, run)
    return run, run.id == run_id


async def _store(services: Services, order: Order, run_id: str) -> Run:
    """Counts on the usual case, a new request and a cached version, and asks only if refused."""
    graphs, flow = services.graphs, (order.organisation_id, order.flow)
    version = await graphs.newest(*flow) if order.wants_newest else order.version
    while True:
        refusal: Fault = Unavailable()
        try:
            if run := await _begin(services, order, run_id, version):
                return run
        except Unavailable:
            raise
        except Fault as fault:
            refusal = fault
        if run := await _stored_already(services, order, run_id):
            return run
        graphs.newest.cache_invalidate(*flow)
        if not order.wants_newest or version == (version := await graphs.newest(*flow)):
            raise refusal


async def _begin(services: Services, order: Order, run_id: str, version: int) -> Run | None:
    graph = await services.graphs.get(order.organisation_id, order.flow, version, order.graph)
    graph.trigger.check_input(order.input)

    now, flow, labels = services.clock.now(), order.flow, order.labels
    origin = Origin(run_id, order.organisation_id, flow, version, labels, order.member, now)
    walk = Walk(graph, run_id, order.input, services.limits, now)
    driver = Driver(services, origin, walk, FIRST_EPOCH)
    run = await driver.advance(
        start=Start(
            flow=flow,
            version=version,
            must_be_newest=order.wants_newest,
            graph=order.graph,
            request_id=order.request_id,
            labels=labels,
            input=order.input_json,
            started_by=order.member,
            started_at=now,
        )
    )
    if run and run.state == RunState.RUN_STATE_RUNNING:
        services.walks.spawn(_carry_on(services, driver, run))
    return run


async def _carry_on(services: Services, driver: Driver, run: Run) -> None:
    try:
        with services.claims.holding(run.id, FIRST_EPOCH) as claim:
            await driver.carry_on(run, claim)
    except Exception:
        log.exception("run %s broke; a worker will take it up when its claim lapses", run.id)


async def _stored_already(services: Services, order: Order, run_id: str) -> Run | None:
    """This very run, if the answer to its commit was lost, or else its request's earlier run."""
    runs = services.store.runs
    if order.request_id and (
        earlier := await runs.by_request(order.organisation_id, order.request_id)
    ):
        if not (
            (earlier.flow, earlier.graph) == (order.flow, order.graph)
            and order.version in (0, earlier.version)
            and same(decode(earlier.input), order.input)
        ):
            raise Fault(
                Reason.REASON_REQUEST_ID_REUSED,
                f"request_id {quote(order.request_id)} has started run {earlier.id}, "
                "with another flow or input",
                run_id=earlier.id,
            )
        run_id = earlier.id
    return await runs.find(run_id, order.organisation_id)
