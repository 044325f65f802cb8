"""Mails an approval's request and reminders.

Nothing is queued. Each ballot counts the mails that its member has had, the time says how many are
due, and a mail that fails is simply still due when the run next wakes.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from engine_service.core import limits
from engine_service.effects.mail import Letter, Mailer, MailTrouble
from engine_service.messages import catalogue
from engine_service.runtime.journal import Journal
from engine_service.store.approvals import Addressee, ApprovalRecord

_SESSION_SECONDS = 120
_SHORTEST_PAUSE = timedelta(seconds=1)
_LONGEST_PAUSE = timedelta(minutes=10)


@dataclass
class Round:
    journal: Journal
    mailer: Mailer
    approval: ApprovalRecord
    remind_every: timedelta | None

    async def deliver(self) -> tuple[datetime, str]:
        """Sends what is due. Returns when to come back, and what went wrong if anything did."""
        journal, approval, every = self.journal, self.approval, self.remind_every
        approvals, clock = journal.services.store.approvals, journal.services.clock
        due, due_since, next_due = 1, approval.requested_at, approval.deadline
        if every:
            due += min(max((clock.now() - due_since) // every, 0), limits.REMINDERS)
            due_since += every * (due - 1)
            next_due = due_since + every if due <= limits.REMINDERS else next_due

        problem = ""
        if addressees := await journal.patiently(approvals.to_mail, approval.id, due):
            seconds = min((approval.deadline - clock.now()).total_seconds(), _SESSION_SECONDS)
            try:
                async with self.mailer.session(seconds) as send:
                    for addressee in addressees:
                        for words in (await send(self._letter(addressee, due))).values():
                            problem = f"the mail server refuses {addressee.member} ({words})"
                        noted = (approval.id, addressee.member, due)
                        if not await journal.patiently(approvals.mailed, *noted):
                            break
            except MailTrouble as trouble:
                # As long again as it has been trying: the pause doubles, with no count to keep.
                now = clock.now()
                pause = min(max(now - due_since, _SHORTEST_PAUSE), _LONGEST_PAUSE)
                return min(now + pause, next_due), str(trouble)
        return next_due, problem

    def _letter(self, addressee: Addressee, number: int) -> Letter:
        approval, sentences = self.approval, catalogue(addressee.locale)["mail"]
        title = approval.title.decode()
        asked = sentences["asked"].format(
            member=approval.requested_by,
            flow=approval.flow or "-",
            deadline=f"{approval.deadline:%Y-%m-%d %H:%M} UTC",
        )
        paragraphs = (
            title,
            approval.description.decode(),
            asked,
            sentences["quorum"].format(quorum=approval.quorum) if approval.quorum > 1 else "",
            sentences["how"],
            f"    ripresa approve {approval.id}\n    ripresa reject {approval.id}\n",
        )
        return Letter(
            [addressee.email],
            sentences["reminder" if addressee.mails else "request"].format(title=title),
            "\n\n".join(filter(None, paragraphs)),
            "approval",
            f"{approval.id} {addressee.member} {number}",
        )
