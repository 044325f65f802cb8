"""Mails an approval's request and reminders.

Nothing is queued. Each ballot counts the mails that its member has had, the time says how many are
due, and a mail that fails is simply still due when the run next wakes.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from engine_service.core import limits
from engine_service.effects.letters import Letter
from engine_service.effects.mail import Mailer, Send
from engine_service.effects.mail_slots import LONGEST_PAUSE, SHORTEST_PAUSE, MailBusy
from engine_service.messages import catalogue
from engine_service.messages.mail import approval_html
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.panels import bring_up_to_date, panel_of
from engine_service.store.approvals import Addressee, ApprovalRecord
from engine_service.store.tokens import Link, new_secret

_SESSION_SECONDS = 120
_LINKS_AT_ONCE = 20
# For this long after the deadline, a link still shows what became of its approval.
_LINK_LINGERS = timedelta(days=7)


@dataclass
class Mailing:
    run: ActiveRun
    mailer: Mailer
    approval: ApprovalRecord
    remind_every: timedelta | None
    _problem: str = ""
    _must_retry: bool = False
    # By addressee, whose vote they can cast. Empty if all have only their own.
    _votes: dict[str, str] = field(default_factory=dict)

    async def deliver(self) -> tuple[datetime, str]:
        """Sends what is due. Returns when to come back, and what went wrong if anything did."""
        run, approval, every = self.run, self.approval, self.remind_every
        clock = run.services.clock
        due, due_since, next_due = 1, approval.requested_at, approval.deadline
        if every:
            due += min(max((clock.now() - due_since) // every, 0), limits.REMINDERS)
            due_since += every * (due - 1)
            next_due = due_since + every if due <= limits.REMINDERS else next_due

        if addressees := await run.with_retries(self._addressees, due):
            seconds = min((approval.deadline - clock.now()).total_seconds(), _SESSION_SECONDS)
            try:
                async with self.mailer.session(run.origin.organisation_id, seconds) as send:
                    await self._send_all(send, addressees, due)
            except MailBusy as busy:
                return min(clock.now() + busy.pause(clock.now() - due_since), next_due), str(busy)
        if self._must_retry:
            # As long again as it has been trying: the pause doubles, with no count to keep.
            pause = min(max(clock.now() - due_since, SHORTEST_PAUSE), LONGEST_PAUSE)
            next_due = min(clock.now() + pause, next_due)
        return next_due, self._problem

    async def _addressees(self, due: int) -> list[Addressee]:
        """Stand-ins and the members of groups change, so they get their ballots only now."""
        services, approval = self.run.services, self.approval
        store, organisation_id = services.store, self.run.origin.organisation_id
        ballots = await store.approvals.to_mail(approval.id, due)
        if approval.amendments or ballots.has_stand_ins:
            panel = await panel_of(store, organisation_id, approval)
            # Each wake of a run comes here for all its open approvals. Those share their reads,
            # but would not share a transaction.
            if set(panel.ballots) != set(ballots.names) or panel.listed != panel.amendments.listed:
                _, panel = await bring_up_to_date(services, organisation_id, approval)
                ballots = await store.approvals.to_mail(approval.id, due)
            self._votes = panel.open_votes
        return ballots.addressees

    async def _send_all(self, send: Send, addressees: list[Addressee], number: int) -> None:
        """One member's full mailbox keeps the mail from no other."""
        mailed = self.run.services.store.approvals.mailed
        async for addressee, link in self._with_links(addressees):
            delivery = await send(self._letter(addressee, number, link))
            if trouble := delivery.trouble:
                # Even after a final one the mail stays due, for a reminder or an operator's retry.
                self._problem, self._must_retry = trouble.words, not trouble.is_final
                return
            if refusal := delivery.refused.get(addressee.email):
                self._problem = f"the mail server refuses {addressee.member} ({refusal.words})"
            if refusal and not refusal.is_final:
                self._must_retry = True
            elif not await self.run.with_retries(
                mailed, self.approval.id, addressee.member, number
            ):
                return  # It has been settled meanwhile.

    async def _with_links(
        self, addressees: list[Addressee]
    ) -> AsyncIterator[tuple[Addressee, str]]:
        """Each mail gets a new link, as only its hash is kept. With no console there is none."""
        run, approval, url = self.run, self.approval, self.run.services.console_url
        until = approval.deadline + _LINK_LINGERS
        for first in range(0, len(addressees), _LINKS_AT_ONCE):
            some = addressees[first : first + _LINKS_AT_ONCE]
            links = {
                new_secret(): Link(
                    run.origin.organisation_id, it.member, it.email, approval.id, until
                )
                for it in some
            }
            add = run.services.store.tokens.add_links
            secrets = await run.with_retries(add, links) if url else {}
            for each in some:
                secret = secrets.get(each.member)
                yield each, f"{url}/decide/{approval.id}/{secret}" if secret else ""

    def _letter(self, addressee: Addressee, number: int, link: str) -> Letter:
        approval, sentences = self.approval, catalogue(addressee.locale)["mail"]
        title, description = approval.title.decode(), approval.description.decode()
        asked = sentences["asked"].format(
            member=approval.requested_by,
            flow=approval.flow or "-",
            deadline=f"{approval.deadline:%Y-%m-%d %H:%M} UTC",
        )
        commands = f"    ripresa approve {approval.id}\n    ripresa reject {approval.id}"
        away = self._votes.get(addressee.member, addressee.member)
        notes = (
            asked,
            sentences["stand_in"].format(member=away) if away != addressee.member else "",
            sentences["quorum"].format(quorum=approval.quorum) if approval.quorum > 1 else "",
            sentences["link" if link else "how"],
        )
        paragraphs = (title, description, *notes, f"{link or commands}\n")
        key = f"{approval.id} {addressee.member} {number}"
        # Whoever was taken off and is asked again must not have the mail dropped as a repeat.
        if approval.amendments and (times := approval.amendments.times_added(addressee.member)):
            key += f" {times}"
        return Letter(
            [addressee.email],
            sentences["reminder" if addressee.mails else "request"].format(title=title),
            "\n\n".join(filter(None, paragraphs)),
            "approval",
            key,
            approval_html(addressee.locale, title, description, notes, link) if link else "",
        )
