"""Puts the engine together, and serves until told to stop."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from engine_service.api.access import Authenticator
from engine_service.api.admin import AdminHandlers
from engine_service.api.approvals import ApprovalHandlers
from engine_service.api.engine import EngineHandlers
from engine_service.api.flows import FlowHandlers
from engine_service.api.listening import Port
from engine_service.api.routing import route
from engine_service.api.runs import RunHandlers
from engine_service.core.limits import Limits
from engine_service.effects.addresses import Network
from engine_service.effects.agent import AgentClient
from engine_service.effects.http import HttpClient
from engine_service.effects.mail import Mailer
from engine_service.runtime import retention
from engine_service.runtime.admission import Admission
from engine_service.runtime.chores import every, log
from engine_service.runtime.claims import Claims
from engine_service.runtime.clock import Clock
from engine_service.runtime.graphs import Graphs
from engine_service.runtime.hints import Hints
from engine_service.runtime.services import Services
from engine_service.runtime.watchers import Watchers
from engine_service.store import Store
from engine_service.store.database import Database, Unavailable
from engine_service.store.vault import Vault
from engine_service.telemetry import Metrics, Traces
from ripresa.v1 import (
    admin_service_pb2,
    approval_service_pb2,
    engine_service_pb2,
    flow_service_pb2,
    run_service_pb2,
)

HANDLERS = {
    engine_service_pb2.DESCRIPTOR.services_by_name["EngineService"]: EngineHandlers,
    flow_service_pb2.DESCRIPTOR.services_by_name["FlowService"]: FlowHandlers,
    run_service_pb2.DESCRIPTOR.services_by_name["RunService"]: RunHandlers,
    admin_service_pb2.DESCRIPTOR.services_by_name["AdminService"]: AdminHandlers,
    approval_service_pb2.DESCRIPTOR.services_by_name["ApprovalService"]: ApprovalHandlers,
}
_NAMES = [service.full_name for service in HANDLERS]

# Just under the 30 seconds that most supervisors allow before they kill.
_DRAIN_SECONDS = 25


@dataclass(frozen=True)
class Settings:
    database_url: str
    port: Port
    http_allow: Sequence[Network]
    claim: timedelta
    child_fallback: timedelta
    limits: Limits
    mailer: Mailer | None
    vault: Vault
    retention: timedelta | None
    run_limit: int
    metrics: Metrics
    traces: Traces
    console_url: str


async def serve(settings: Settings, stop: asyncio.Event) -> None:
    async with (
        Database(settings.database_url, settings.claim) as database,
        HttpClient(settings.http_allow) as http,
        AgentClient(settings.http_allow) as agents,
    ):
        store = Store(database)
        claims = Claims(store.waits, settings.claim)
        services = Services(
            store,
            http,
            agents,
            settings.mailer,
            settings.vault,
            settings.limits,
            settings.child_fallback,
            Clock(await database.now()),
            claims,
            Graphs(store.flows),
            Hints(store.waits),
            Watchers(store, claims),
            Admission(settings.run_limit),
            settings.metrics,
            settings.traces,
            settings.console_url,
        )
        pulse = _Pulse(services)
        server = _listen(settings.port, services, pulse)
        await pulse.take()
        await server.start()
        log.info("listening on %s", settings.port.address)
        async with asyncio.TaskGroup() as group:
            chores = [
                group.create_task(every(1, pulse.take)),
                group.create_task(every(services.claims.renew_every, services.claims.renew)),
                group.create_task(services.watchers.keep_polling()),
                group.create_task(services.hints.deliver()),
                group.create_task(every(60, store.tokens.forget_expired_links)),
            ]
            if keep := settings.retention:
                sweep = partial(retention.sweep, services, keep)
                chores.append(group.create_task(every(retention.sweep_every(keep), sweep)))
            await stop.wait()
            await _drain(services, server, pulse)
            for chore in chores:
                chore.cancel()


class _Pulse:
    """Asks the database for the time. That sets the clock, and is the engine's health."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self.health = health.aio.HealthServicer()
        self._alive: bool | None = None

    async def take(self) -> None:
        services = self._services
        try:
            services.clock.observe(await services.store.database.now())
            if services.metrics.is_on:
                services.metrics.queue_seen(
                    *await services.store.waits.lag(), services.admission.runs.taken
                )
        except Unavailable:
            await self._report(alive=False)
            raise
        await self._report(alive=True)

    async def _report(self, *, alive: bool) -> None:
        if alive != self._alive:
            if self._alive is not None:
                log.warning("the database is %s", "back" if alive else "not answering")
            self._services.metrics.database_seen(is_up=alive)
            self._alive, statuses = alive, health_pb2.HealthCheckResponse
            for name in ("", *_NAMES):
                await self.health.set(name, statuses.SERVING if alive else statuses.NOT_SERVING)


def _listen(port: Port, services: Services, pulse: _Pulse) -> grpc.aio.Server:
    authenticator = Authenticator(services.store)
    server = port.open(
        [
            route(service, make(services), authenticator, services.metrics)
            for service, make in HANDLERS.items()
        ]
    )
    health_pb2_grpc.add_HealthServicer_to_server(pulse.health, server)
    reflection.enable_server_reflection(
        [*_NAMES, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    return server


async def _drain(services: Services, server: grpc.aio.Server, pulse: _Pulse) -> None:
    """Lets each effect in flight finish, and has every walk hand its run back."""
    log.info("stopping")
    services.draining.set()
    await pulse.health.enter_graceful_shutdown()
    # Callers are sent elsewhere at once. Calls that are under way may finish.
    closing = asyncio.create_task(server.stop(grace=_DRAIN_SECONDS + 1))
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(services.walks.join(), _DRAIN_SECONDS)
    services.watchers.close()
    await server.stop(grace=0.5)
    await closing
    services.traces.close()
