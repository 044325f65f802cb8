"""A `notify` node's attempt: who has yet to get the mail, and what became of it.

Members share one letter. Each outside address gets a letter of its own, which names nobody else.
"""

from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import NamedTuple

from engine_service.core.addresses import OUTSIDE, as_shown
from engine_service.core.faults import Fault, quote
from engine_service.core.needs import Effect, MailRequest, Reply
from engine_service.core.outcomes import FailedAttempt, Outcome, Postponed
from engine_service.core.people import groups_in, members_in, no_address_in
from engine_service.core.walk.continuation import Visit
from engine_service.effects.letters import Delivery, Letter
from engine_service.effects.mail import Mailer
from engine_service.effects.mail_slots import MailBusy
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.store.members import Member
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason


class _Recipient(NamedTuple):
    # As a visit's `reached` has it: a member's name, or `OUTSIDE` and the address.
    name: str
    email: str


async def prepare(
    run: ActiveRun, visit: Visit, effect: Effect, request: MailRequest
) -> Callable[[], Awaitable[Reply | Fault]]:
    """Raises `Fault` if any recipient cannot be mailed at all, and then nobody is."""
    services, reached = run.services, set(effect.reached)
    if services.mailer is None:
        raise Fault(Reason.REASON_MAIL_FAILED, "the engine has no RIPRESA_SMTP_URL")
    outside = [address for address in request.emails if OUTSIDE + address not in reached]
    for address in outside:
        services.mail_domains.check(address)
    members = await _addressees(run, request.to, reached) if request.to != [] else []

    def letter(to: list[str], key: str) -> Letter:
        return Letter(to, request.subject, request.body, "general", key)

    key, recipients = effect.idempotency_key, [_Recipient(m.name, m.email) for m in members]
    shared = list(dict.fromkeys(member.email for member in members))
    letters = [letter(shared, key)] if shared else []
    in_shared = {address.lower(): address for address in shared}
    for address in outside:
        if address.lower() not in in_shared:
            letters.append(letter([address], f"{key} {address}"))
        recipients.append(_Recipient(OUTSIDE + address, in_shared.get(address.lower(), address)))
    return partial(_send, run, visit, services.mailer, effect, letters, recipients)


async def _addressees(
    run: ActiveRun, names: list[str] | None, reached: Collection[str]
) -> list[Member]:
    """Those who have yet to get the mail."""
    members, organisation_id = run.services.store.members, run.origin.organisation_id
    if names is None:
        everyone = await run.with_retries(members.page, organisation_id, "", None)
        return [member for member in everyone if member.email and member.name not in reached]
    unreached = [name for name in members_in(names) if name not in reached]
    named = await run.with_retries(members.all_of, organisation_id, unreached) if unreached else []
    for member in named:
        if not member.email:
            raise Fault(Reason.REASON_MAIL_FAILED, f"{quote(member.name)} has no mail address")
    found = {member.name: member for member in named}
    if groups := groups_in(names):
        for member in await run.with_retries(_in_groups, run, groups):
            found.setdefault(member.name, member)
    return [member for member in found.values() if member.name not in reached]


async def _in_groups(run: ActiveRun, names: list[str]) -> list[Member]:
    """Those who have an address. A mail that would reach nobody in a group is a failure."""
    store, organisation_id = run.services.store, run.origin.organisation_id
    groups = await store.groups.all_of(organisation_id, names)
    found = await store.members.named(organisation_id, {n for it in groups for n in it.members})
    members = {name: member for name, member in found.items() if member.email}
    for group in groups:
        if members.keys().isdisjoint(group.members):
            raise Fault(Reason.REASON_MAIL_FAILED, no_address_in(group.name))
    return [members[name] for name in sorted(members)]


async def _send(
    run: ActiveRun,
    visit: Visit,
    mailer: Mailer,
    effect: Effect,
    letters: list[Letter],
    recipients: list[_Recipient],
) -> Reply | Fault:
    delivery, seconds = Delivery(), effect.timeout.total_seconds()
    if letters:
        try:
            async with mailer.session(run.origin.organisation_id, seconds) as send:
                for letter in letters:
                    delivery.add(await send(letter))
                    if delivery.trouble:
                        break
        except MailBusy as busy:
            waited = run.services.clock.now() - visit.start
            return Postponed(str(busy), busy.pause(waited))
    reached = [*effect.reached, *(name for name, email in recipients if email in delivery.reached)]
    if delivery.trouble or delivery.refused:
        return _failure(delivery, recipients, reached)
    shown = as_shown(reached)
    return Reply({"recipients": shown}, {"recipients": clip(", ".join(shown), 200) or "-"})


def _failure(delivery: Delivery, recipients: list[_Recipient], reached: list[str]) -> FailedAttempt:
    refused, outcome = delivery.refused, Outcome.NOT_HAPPENED
    if trouble := delivery.trouble:
        message, final = trouble.words, trouble.is_final
        outcome = Outcome.UNKNOWN if trouble.may_have_arrived else outcome
    else:
        lost = (
            f"{name} ({refused[email].words})" for name, email in recipients if email in refused
        )
        message = clip(f"the mail server refuses {', '.join(as_shown(lost))}", 1_000)
        final = all(refusal.is_final for refusal in refused.values())
    outcome = Outcome.HAPPENED if reached else outcome
    failure = FailedAttempt(
        Reason.REASON_MAIL_FAILED, message, outcome, {"recipients": as_shown(reached)}, final=final
    )
    failure.reached = tuple(reached)
    return failure
