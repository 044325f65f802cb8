"""An effect in two halves: `prepare` looks up what it needs, and after the commit, `perform`."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import assert_never

import msgspec
from yarl import URL

from engine_service.core.faults import Fault, quote, short_name
from engine_service.core.needs import (
    AgentRequest,
    Effect,
    HttpRequest,
    MailRequest,
    NodeFault,
    Reply,
)
from engine_service.effects.credentials import Credentials
from engine_service.effects.http import same_origin
from engine_service.effects.mail import Letter, Mailer, MailTrouble, Refusal
from engine_service.runtime.journal import Journal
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
            members = await _addressees(journal, request.to)
            return partial(_notify, services.mailer, effect, request, members)
        case _:
            assert_never(request)


async def perform(journal: Journal, effect: Effect, act: Act) -> Reply | Fault:
    services, node = journal.services, journal.walk.continuation.waiting.visit.node
    with services.traces.span(f"{node.kind} {node.id}") as note:
        effect.trace_headers, began = services.traces.headers(), time.monotonic()
        try:
            answer = await act()
        except Fault as fault:
            answer = fault
        outcome = short_name(answer.reason) if isinstance(answer, Fault) else "ok"
        note("ripresa.outcome", outcome)
        services.metrics.effect_ended(node.kind, outcome, time.monotonic() - began)
        return answer


async def _connection(
    journal: Journal, name: str, schemes: tuple[str, ...]
) -> tuple[URL, Credentials] | None:
    services, organisation_id = journal.services, journal.origin.organisation_id
    found = await journal.patiently(
        services.store.connections.open, organisation_id, name, services.vault
    )
    if found is None or (origin := URL(found[0])).scheme not in schemes:
        return None
    return origin, Credentials(found[1])


async def _addressees(journal: Journal, names: list[str] | None) -> list[Member]:
    members, organisation_id = journal.services.store.members, journal.origin.organisation_id
    if names is None:
        everyone = await journal.patiently(members.page, organisation_id, "", None)
        return [member for member in everyone if member.email]
    named = await journal.patiently(members.all_of, organisation_id, names)
    for member in named:
        if not member.email:
            raise Fault(Reason.REASON_MAIL_FAILED, f"{quote(member.name)} has no mail address")
    return named


async def _notify(
    mailer: Mailer, effect: Effect, request: MailRequest, members: list[Member]
) -> Reply | Fault:
    refused: dict[str, Refusal] = {}
    if addresses := list(dict.fromkeys(member.email for member in members)):
        letter = Letter(addresses, request.subject, request.body, "general", effect.idempotency_key)
        try:
            async with mailer.session(effect.timeout.total_seconds()) as send:
                refused = await send(letter)
        except MailTrouble as trouble:
            return effect.broke(Reason.REASON_MAIL_FAILED, str(trouble), may_have_arrived=True)
    reached = [member.name for member in members if member.email not in refused]
    if lost := [
        f"{each.name} ({refused[each.email].words})" for each in members if each.email in refused
    ]:
        message = clip(f"the mail server refuses {', '.join(lost)}", 1_000)
        if not reached and not all(refusal.is_final for refusal in refused.values()):
            return effect.broke(Reason.REASON_MAIL_FAILED, message, may_have_arrived=False)
        # Not retried: those whom it has reached would get it again.
        return NodeFault(Reason.REASON_MAIL_FAILED, message, output={"recipients": reached})
    return Reply({"recipients": reached}, {"recipients": clip(", ".join(reached), 200) or "-"})
