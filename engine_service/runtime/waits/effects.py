"""An effect in two halves: `prepare` looks up what it needs, and after the commit, `perform`."""

import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import assert_never

import msgspec
from yarl import URL

from engine_service.core.attempts import engine_fault
from engine_service.core.faults import Fault, quote, short_name
from engine_service.core.needs import (
    AgentRequest,
    Effect,
    HttpRequest,
    MailRequest,
    Reply,
)
from engine_service.core.outcomes import FailedAttempt, Outcome, Postponed, unanswered
from engine_service.effects.credentials import Credentials
from engine_service.effects.http import same_origin
from engine_service.effects.letters import Letter
from engine_service.effects.mail import Delivery, Mailer
from engine_service.effects.mail_slots import MailBusy
from engine_service.logs import log
from engine_service.runtime.driving.journal import Journal
from engine_service.store.members import Member
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

Act = Callable[[], Awaitable[Reply | Fault]]

HTTP_SCHEMES = ("https", "http")
AGENT_SCHEMES = ("grpcs", "grpc")


async def prepare(journal: Journal, effect: Effect) -> Act:
    services, request = journal.services, effect.request
    match request:
        case HttpRequest(connection=""):
            return partial(services.http.send, effect, request)
        case HttpRequest(connection=name):
            if (found := await _connection(journal, name, HTTP_SCHEMES)) is None:
                raise Fault(Reason.REASON_CONNECTION_NOT_FOUND, f"no HTTP connection {quote(name)}")
            origin, credentials = found
            if not same_origin(url := origin.join(request.url), origin):
                message = f"the URL is not at {origin}, the origin of connection {quote(name)}"
                raise Fault(Reason.REASON_ADDRESS_REFUSED, message)
            request = msgspec.structs.replace(request, url=url)
            return partial(services.http.send, effect, request, credentials)
        case AgentRequest(server=name):
            if (found := await _connection(journal, name, AGENT_SCHEMES)) is None:
                raise Fault(Reason.REASON_SERVER_NOT_FOUND, f"no agent connection {quote(name)}")
            return partial(services.agents.send, effect, request, *found)
        case MailRequest():
            if services.mailer is None:
                raise Fault(Reason.REASON_MAIL_FAILED, "the engine has no RIPRESA_SMTP_URL")
            members = await _addressees(journal, request.to, set(effect.reached))
            return partial(_notify, journal, services.mailer, effect, request, members)
        case _:
            assert_never(request)


async def perform(journal: Journal, effect: Effect, act: Act) -> Reply | Fault:
    services, node = journal.services, journal.walk.continuation.waiting.visit.node
    run_id = journal.origin.id
    with services.traces.span(f"{node.kind} {node.id}", is_request=True) as span:
        effect.trace_headers, began = services.traces.headers(), time.monotonic()
        try:
            answer = await act()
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


async def _connection(
    journal: Journal, name: str, schemes: tuple[str, ...]
) -> tuple[URL, Credentials] | None:
    services, organisation_id = journal.services, journal.origin.organisation_id
    found = await journal.retry_while_database_is_down(
        services.store.connections.open, organisation_id, name, services.vault
    )
    if found is None or (origin := URL(found[0])).scheme not in schemes:
        return None
    return origin, Credentials(found[1])


async def _addressees(
    journal: Journal, names: list[str] | None, reached: Collection[str]
) -> list[Member]:
    """Those who have yet to get the mail."""
    members, organisation_id = journal.services.store.members, journal.origin.organisation_id
    if names is None:
        everyone = await journal.retry_while_database_is_down(
            members.page, organisation_id, "", None
        )
        return [member for member in everyone if member.email and member.name not in reached]
    named = await journal.retry_while_database_is_down(
        members.all_of, organisation_id, [name for name in names if name not in reached]
    )
    for member in named:
        if not member.email:
            raise Fault(Reason.REASON_MAIL_FAILED, f"{quote(member.name)} has no mail address")
    return named


async def _notify(
    journal: Journal, mailer: Mailer, effect: Effect, request: MailRequest, members: list[Member]
) -> Reply | Fault:
    delivery, seconds = Delivery(), effect.timeout.total_seconds()
    if addresses := list(dict.fromkeys(member.email for member in members)):
        letter = Letter(addresses, request.subject, request.body, "general", effect.idempotency_key)
        try:
            async with mailer.session(journal.origin.organisation_id, seconds) as deliver:
                delivery = await deliver(letter)
        except MailBusy as busy:
            waited = journal.services.clock.now() - journal.walk.continuation.waiting.visit.start
            return Postponed(str(busy), busy.pause(waited))
    reached = [*effect.reached, *(each.name for each in members if each.email in delivery.reached)]
    if delivery.trouble or delivery.refused:
        return _mail_failure(delivery, members, reached)
    return Reply({"recipients": reached}, {"recipients": clip(", ".join(reached), 200) or "-"})


def _mail_failure(delivery: Delivery, members: list[Member], reached: list[str]) -> FailedAttempt:
    refused, outcome = delivery.refused, Outcome.NOT_HAPPENED
    if trouble := delivery.trouble:
        message, final = trouble.words, trouble.is_final
        outcome = Outcome.UNKNOWN if trouble.may_have_arrived else outcome
    else:
        lost = (f"{m.name} ({refused[m.email].words})" for m in members if m.email in refused)
        message = clip(f"the mail server refuses {', '.join(lost)}", 1_000)
        final = all(refusal.is_final for refusal in refused.values())
    outcome = Outcome.HAPPENED if reached else outcome
    failure = FailedAttempt(
        Reason.REASON_MAIL_FAILED, message, outcome, {"recipients": reached}, final=final
    )
    failure.reached = tuple(reached)
    return failure
