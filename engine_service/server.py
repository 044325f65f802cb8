"""Puts the engine together, and serves until told to stop."""

import asyncio
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import grpc

from engine_service.api import open_services
from engine_service.api.access import Authenticator
from engine_service.api.admin import AdminHandlers
from engine_service.api.approvals import ApprovalHandlers
from engine_service.api.commands import CommandHandlers
from engine_service.api.engine import EngineHandlers
from engine_service.api.flows import FlowHandlers
from engine_service.api.intake import Intake
from engine_service.api.listening import Listener
from engine_service.api.routing import Router
from engine_service.api.runs import RunHandlers
from engine_service.api.shares import Shares
from engine_service.api.sign_in import SignInHandlers
from engine_service.api.webhooks import WebhookHandlers
from engine_service.capacity import garbage
from engine_service.capacity.memory import Memory
from engine_service.core.addresses import MailDomains
from engine_service.core.limits import Limits
from engine_service.effects.addresses import Network
from engine_service.effects.agent import AgentClient
from engine_service.effects.http import HttpClient
from engine_service.effects.mail import Mailer
from engine_service.effects.oauth2 import OAuth2Client
from engine_service.effects.openid import Provider, Registration
from engine_service.logs import log
from engine_service.runtime import kept_signals
from engine_service.runtime.admission import Admission
from engine_service.runtime.background import retention
from engine_service.runtime.background.allocator import Allocator
from engine_service.runtime.background.health import Health
from engine_service.runtime.background.hints import Hints
from engine_service.runtime.background.jobs import attempt, every
from engine_service.runtime.clock import Clock
from engine_service.runtime.dispatcher import POLL_SECONDS, Dispatcher
from engine_service.runtime.driving.claims import NUDGE_POLL_SECONDS, Claims
from engine_service.runtime.graphs import Graphs
from engine_service.runtime.services import Services
from engine_service.runtime.watching.watchers import Watchers
from engine_service.store import Store
from engine_service.store.database import Database
from engine_service.store.vault import Vault
from engine_service.telemetry import Metrics, Traces
from ripresa.v1 import (
    admin_service_pb2,
    approval_service_pb2,
    command_service_pb2,
    engine_service_pb2,
    flow_service_pb2,
    run_service_pb2,
    sign_in_service_pb2,
    webhook_service_pb2,
)

HANDLERS = {
    engine_service_pb2.DESCRIPTOR.services_by_name["EngineService"]: EngineHandlers,
    flow_service_pb2.DESCRIPTOR.services_by_name["FlowService"]: FlowHandlers,
    run_service_pb2.DESCRIPTOR.services_by_name["RunService"]: RunHandlers,
    admin_service_pb2.DESCRIPTOR.services_by_name["AdminService"]: AdminHandlers,
    approval_service_pb2.DESCRIPTOR.services_by_name["ApprovalService"]: ApprovalHandlers,
    command_service_pb2.DESCRIPTOR.services_by_name["CommandService"]: CommandHandlers,
    webhook_service_pb2.DESCRIPTOR.services_by_name["WebhookService"]: WebhookHandlers,
    sign_in_service_pb2.DESCRIPTOR.services_by_name["SignInService"]: SignInHandlers,
}
_NAMES = [service.full_name for service in HANDLERS]

# Just under the 30 seconds that most supervisors allow before they kill.
_DRAIN_SECONDS = 25


@dataclass(frozen=True)
class Settings:
    database_url: str
    listener: Listener
    http_allow: Sequence[Network]
    claim: timedelta
    child_fallback: timedelta
    limits: Limits
    mailer: Mailer | None
    mail_domains: MailDomains
    vault: Vault
    retention: timedelta | None
    run_limit: int
    memory_limit: int
    metrics: Metrics
    traces: Traces
    console_url: str
    webhook_url: str
    oidc: Registration | None


async def serve(settings: Settings, stop: asyncio.Event) -> None:
    async with (
        Database(settings.database_url, settings.claim) as database,
        HttpClient(settings.http_allow) as http,
        AgentClient(settings.http_allow) as agents,
        Provider(settings.oidc) if settings.oidc else contextlib.nullcontext() as provider,
    ):
        store, memory = Store(database, vault=settings.vault), Memory(settings.memory_limit)
        claims = Claims(store.waits, settings.claim)
        hints = Hints(store.waits)
        clock = Clock(await database.clock())
        dispatcher = Dispatcher(store.commands, clock, hints, settings.metrics)
        services = Services(
            store,
            http,
            OAuth2Client(http),
            agents,
            settings.mailer,
            settings.mail_domains,
            settings.vault,
            settings.limits,
            settings.child_fallback,
            clock,
            claims,
            Graphs(store.flows, memory),
            hints,
            dispatcher,
            Allocator(store, clock, hints),
            Watchers(store, claims),
            Admission(settings.run_limit, memory),
            settings.metrics,
            settings.traces,
            settings.console_url,
            settings.webhook_url,
            provider,
        )
        health = Health(services, _NAMES)
        server = _listen(settings.listener, services, health)
        await attempt(health.check_keys)
        await attempt(health.check_database)
        await server.start()
        log.info("listening on %s", settings.listener.address)
        async with asyncio.TaskGroup() as group:
            jobs = [
                group.create_task(every(1, health.check_database)),
                group.create_task(every(services.claims.renew_every, health.check_keys)),
                group.create_task(garbage.keep_collecting(memory)),
                group.create_task(every(services.claims.renew_every, services.claims.renew)),
                group.create_task(every(NUDGE_POLL_SECONDS, claims.look_for_nudges)),
                group.create_task(services.watchers.keep_polling()),
                group.create_task(services.watchers.keep_waking()),
                group.create_task(services.hints.deliver()),
                group.create_task(services.allocator.keep_handing_out()),
                group.create_task(every(POLL_SECONDS, dispatcher.poll)),
                group.create_task(every(dispatcher.lapse_every, dispatcher.lapse)),
                group.create_task(every(dispatcher.lapse_every, dispatcher.keep_track_of_agents)),
                group.create_task(every(60, store.tokens.forget_expired_links)),
                group.create_task(every(60, store.sign_ins.forget_expired)),
                group.create_task(every(60, partial(kept_signals.forget_old, store))),
                group.create_task(every(60, store.deliveries.forget)),
            ]
            if keep := settings.retention:
                sweep = partial(retention.sweep, services, keep)
                jobs.append(group.create_task(every(retention.sweep_every(keep), sweep)))
            await stop.wait()
            await _drain(services, server, health)
            for job in jobs:
                job.cancel()


def _listen(listener: Listener, services: Services, health: Health) -> grpc.aio.Server:
    memory = services.admission.memory
    authenticator, intake = Authenticator(services.store), Intake(memory.limit)
    router = Router(authenticator, intake, Shares(memory), services.metrics)
    routes = open_services.routes(_NAMES, health.statuses)
    for service, make in HANDLERS.items():
        routes |= router.route(service, make(services))
    return listener.open(routes)


async def _drain(services: Services, server: grpc.aio.Server, health: Health) -> None:
    """Lets each effect in flight finish, and has every walk hand its run back."""
    log.info("stopping")
    services.draining.set()
    services.dispatcher.close()
    await health.statuses.enter_graceful_shutdown()
    # Callers are sent elsewhere at once. Calls that are under way may finish.
    closing = asyncio.create_task(server.stop(grace=_DRAIN_SECONDS + 1))
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(services.walks.join(), _DRAIN_SECONDS)
    services.watchers.close()
    await server.stop(grace=0.5)
    await closing
    services.traces.close()
