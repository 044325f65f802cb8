"""A wait for an effect's answer: `prepare` looks up what it needs, a commit, and then `perform`."""

import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import assert_never

import msgspec
from yarl import URL

from engine_service.capacity.slices import take_slice
from engine_service.core import limits
from engine_service.core.connections import locate
from engine_service.core.faults import Fault, quote, short_name
from engine_service.core.needs import (
    AgentRequest,
    Effect,
    HttpRequest,
    MailRequest,
    Reply,
    Request,
)
from engine_service.core.nodes.action import too_long_to_dial
from engine_service.core.outcomes import FailedAttempt, Postponed, unanswered
from engine_service.core.walk.attempts import engine_fault
from engine_service.core.walk.continuation import Visit, Wait
from engine_service.effects.credentials import Credentials
from engine_service.logs import log
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.waits import notifications, permits
from engine_service.runtime.waits.commands import Commands
from engine_service.runtime.waits.handler import Handler, Report
from engine_service.store.commands import PULL
from engine_service.store.connections import Connection
from engine_service.store.vault import KeyMissing
from ripresa.v1.continuation_pb2 import WAIT_KIND_CONNECTION
from ripresa.v1.reason_pb2 import Reason

Sender = Callable[[], Awaitable[Reply | Fault]]

HTTP_SCHEMES = ("https", "http")
AGENT_SCHEMES = ("grpcs", "grpc")
_CALLS_IN = URL(PULL).scheme
# About what it takes to send an effect and read its answer.
_EFFECT_SECONDS = 0.00005


class Effects(Handler):
    acts = True

    def reads(self, wait: Wait) -> bool:
        request = wait.need.request if isinstance(wait.need, Effect) else None
        return not isinstance(request, HttpRequest) or bool(request.connection)

    async def begin(self, wait: Wait) -> Report:
        run, effect = self._run, wait.need
        assert isinstance(effect, Effect)
        if wait.kind == WAIT_KIND_CONNECTION:
            run.walk.mark_awaiting_permit(wait, False)
        try:
            connection = await _connection_of(run, effect.request)
        except KeyMissing as fault:
            # The installation's fault, which no `error` wire may take for the server's answer.
            run.services.metrics.run_held_up(short_name(fault.reason))
            pause = timedelta(seconds=run.services.claims.renew_every)
            return Report(Postponed(fault.message, pause))
        if connection and connection.origin.scheme == _CALLS_IN:
            return await Commands(run).begin(wait)
        send = await prepare(run, wait.visit, effect, connection)
        work = partial(perform, run, wait.visit, effect, send)
        if connection and connection.is_limited:
            return await permits.in_its_turn(run, wait, connection, work)
        return Report(work=work)

    def stop(self, wait: Wait) -> None:
        if wait.kind == WAIT_KIND_CONNECTION:
            permits.leave(self._run, wait)


async def prepare(
    run: ActiveRun, visit: Visit, effect: Effect, connection: Connection | None
) -> Sender:
    services, request = run.services, effect.request
    match request:
        case HttpRequest():
            if connection is None:
                return partial(services.http.send, effect, request)
            return _through_connection(run, effect, request, connection)
        case AgentRequest():
            assert connection
            if effect.timeout > limits.EFFECT_TIMEOUT:
                raise too_long_to_dial(connection.name)
            credentials = Credentials.of(connection.secrets)
            return partial(services.agents.send, effect, request, connection.origin, credentials)
        case MailRequest():
            return await notifications.prepare(run, visit, effect, request)
        case _:
            assert_never(request)


async def perform(run: ActiveRun, visit: Visit, effect: Effect, send: Sender) -> Reply | Fault:
    services, node, run_id = run.services, visit.node, run.origin.id
    await take_slice(_EFFECT_SECONDS)
    with services.traces.span(f"{node.kind} {node.id}", is_request=True) as span:
        effect.trace_headers, began = services.traces.headers(), time.monotonic()
        try:
            answer = await send()
        except Fault as fault:
            answer = fault
        except Exception as error:
            # It must not break the resume, or the next one would send the effect again.
            log.exception("an effect of run %s broke", run_id, extra={"run_id": run_id})
            answer = Fault(Reason.REASON_EFFECT_OUTCOME_UNKNOWN, engine_fault(error))
        if isinstance(answer, Postponed):
            return answer
        if isinstance(answer, Fault) and not isinstance(answer, FailedAttempt):
            answer = unanswered(answer.reason, answer.message, final=True)
        outcome = short_name(answer.reason) if isinstance(answer, Fault) else "ok"
        span.note("ripresa.outcome", outcome)
        if isinstance(answer, Fault):
            span.fail(outcome)
        services.metrics.effect_ended(node.kind, outcome, time.monotonic() - began)
        return answer


async def _connection_of(run: ActiveRun, request: Request) -> Connection | None:
    schemes: tuple[str, ...]
    if isinstance(request, AgentRequest):
        name, schemes = request.server, (*AGENT_SCHEMES, _CALLS_IN)
        kind, reason = "agent", Reason.REASON_SERVER_NOT_FOUND
    elif isinstance(request, HttpRequest) and request.connection:
        name, schemes = request.connection, HTTP_SCHEMES
        kind, reason = "HTTP", Reason.REASON_CONNECTION_NOT_FOUND
    else:
        return None
    services, organisation_id = run.services, run.origin.organisation_id
    found = await run.with_retries(
        services.store.connections.open, organisation_id, name, services.vault
    )
    if found is None or found.origin.scheme not in schemes:
        raise Fault(reason, f"no {kind} connection {quote(name)}")
    return found


def _through_connection(
    run: ActiveRun, effect: Effect, request: HttpRequest, connection: Connection
) -> Sender:
    secrets = connection.secrets
    url, shown_url = locate(request.connection, connection.origin, secrets, request.url)
    request = msgspec.structs.replace(request, url=url, shown_url=shown_url)
    services, credentials = run.services, Credentials.of(secrets)
    if not secrets.oauth2:
        return partial(services.http.send, effect, request, credentials)
    owner = run.origin.organisation_id
    send = partial(services.oauth2.send, needs_permit=connection.is_limited)
    return partial(send, effect, request, credentials, owner, secrets.oauth2)
