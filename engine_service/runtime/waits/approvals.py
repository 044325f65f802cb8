"""A wait for an approval: ask it, escalate it, see that its mail goes out, and read the verdict."""

from datetime import datetime
from functools import partial

from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.needs import NotYet
from engine_service.core.panel import Amendments, Panel
from engine_service.core.people import groups_in, members_in
from engine_service.core.times import write_time
from engine_service.core.values import decode
from engine_service.core.walk.continuation import Wait
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.panels import bring_up_to_date, check_exist, write_into
from engine_service.runtime.waits.approval_mail import Mailing
from engine_service.runtime.waits.handler import Handler, Report
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.ids import new_id
from ripresa.v1.reason_pb2 import Reason


class Approvals(Handler):
    def __init__(self, run: ActiveRun) -> None:
        super().__init__(run)
        # The approvals whose mail is being sent, and whether each may have changed since it began.
        self._mailing: dict[str, bool] = {}

    async def begin(self, wait: Wait) -> Report:
        record, may_have_mail = await _draft(self._run, wait)
        self._run.walk.attach(wait, record.id)
        self._run.journal.approvals.append(record)
        return self._pending(wait, record) if may_have_mail else Report(NotYet(_next_due(record)))

    async def look(self, wait: Wait) -> Report:
        run, id = self._run, wait.visit.subject_id
        if (
            record := next((each for each in run.journal.approvals if each.id == id), None)
        ) is None:
            record = await self._read(id)
        if record.outcome == "withdrawn":
            # While a walk waits for it, only the run's end does that.
            raise ClaimLost(run.origin.id)
        if record.settled_at:
            return Report(_verdict(record), min(record.settled_at, record.deadline))
        return self._pending(wait, record)

    def stop(self, wait: Wait) -> None:
        if id := wait.visit.subject_id:
            self._run.journal.actions.append(lambda store: store.approvals.withdraw(id))

    async def _read(self, id: str) -> ApprovalRecord:
        run, organisation_id = self._run, self._run.origin.organisation_id
        record = await run.with_retries(self._store.approvals.look, id, organisation_id)
        if not record.settled_at and _next_due(record) <= self._clock.now():
            record, _ = await run.with_retries(
                bring_up_to_date, run.services, organisation_id, record
            )
        return record

    def _pending(self, wait: Wait, record: ApprovalRecord) -> Report:
        run, mailer = self._run, self._run.services.mailer
        if mailer is None:
            return Report(NotYet(_next_due(record)))
        if (run.parent and not run.walk.is_forked) or run.services.draining.is_set():
            # The mail is left to a resume, so that it holds up neither a parent nor a shutdown.
            return Report(NotYet(self._clock.now()))
        meanwhile = NotYet(_next_due(record), wait.last_error)
        if record.id in self._mailing:
            self._mailing[record.id] = True
            return Report(meanwhile)
        assert isinstance(wait.need, needs.Question)
        # A slow mail server holds up no decision. The vote that settles a run's only wait takes the
        # claim away, and any other nudges the run.
        mailing = Mailing(run, mailer, record, wait.need.remind_every)
        return Report(meanwhile, work=partial(self._mail, mailing))

    async def _mail(self, mailing: Mailing) -> NotYet:
        approval = mailing.approval
        self._mailing[approval.id] = False
        try:
            wake_at, last_error = await mailing.deliver()
        finally:
            may_have_changed = self._mailing.pop(approval.id)
        if may_have_changed and not last_error:
            wake_at = self._clock.now()  # Someone may have been added, who has yet to get a mail.
        return NotYet(min(wake_at, _next_due(approval)), last_error)


def tell_verdict(run: ActiveRun, record: ApprovalRecord) -> None:
    """For the approval that a claim has found settled. The run is spared a read and a turn."""
    for wait in run.walk.waits:
        if wait.visit.subject_id == record.id and record.outcome != "withdrawn":
            assert record.settled_at
            at = min(record.settled_at, record.deadline, run.services.clock.now())
            run.walk.tell(wait, _verdict(record), at)


def _next_due(record: ApprovalRecord) -> datetime:
    """Its next escalation, or else its deadline."""
    escalations = record.amendments and record.amendments.escalations
    return escalations[0].at if escalations else record.deadline


async def _first_panel(run: ActiveRun, question: needs.Question) -> Panel:
    store, origin, flow = run.services.store, run.origin, run.flow
    later = [name for each in question.escalations for name in each.to]
    written = (*(question.approvers or ()), *later)
    if (named := question.approvers) is None:
        directory = await run.with_retries(store.members.directory, origin.organisation_id)
        named = list(directory.approvers)
    else:
        directory = await run.with_retries(
            store.members.directory_of, origin.organisation_id, written
        )
    if others := [name for name in written if not directory.approvers_named(name)]:
        await run.with_retries(check_exist, store, origin.organisation_id, others)
    authors: list[str] = []
    amendments = Amendments(list(question.escalations))
    if question.four_eyes:
        authors = [origin.started_by, origin.started_via, flow.saved_by, flow.saved_via]
        amendments.involved = run.walk.continuation.involved
    panel = Panel([], question.quorum, (), authors, amendments, directory)
    panel.add(named)
    # Each member whom it has just named is a decider, and usually there are enough of those.
    if len(members_in(panel.eligible)) < question.quorum and panel.is_stuck:
        rule = ", and not have saved the flow, or started or moved the run" if authors else ""
        raise Fault(
            Reason.REASON_QUORUM_UNREACHABLE,
            f"the quorum is {question.quorum}, and {panel.most_votes} can decide. "
            f"To decide, a member must hold the `approver` role{rule}",
        )
    return panel


async def _draft(run: ActiveRun, wait: Wait) -> tuple[ApprovalRecord, bool]:
    """The approval to ask, and whether there may be mail to send about it, now or later."""
    visit, question, origin = wait.visit, wait.need, run.origin
    assert isinstance(question, needs.Question)
    panel = await _first_panel(run, question)
    record = ApprovalRecord(
        id=new_id(visit.start),
        run_id=origin.id,
        flow=origin.flow,
        version=origin.version,
        node_id=visit.node.id,
        title=question.title.encode(),
        description=question.description.encode(),
        form=question.form,
        quorum=question.quorum,
        four_eyes=question.four_eyes,
        eligible=panel.eligible,
        requested_by=origin.started_by,
        requested_via=origin.started_via,
        requested_at=visit.start,
        deadline=question.until,
        outcome_on_timeout=question.outcome_on_timeout,
    )
    if question.escalations or panel.amendments.involved or groups_in(panel.eligible):
        write_into(record, panel)
    if not run.services.mailer:
        return record, False
    # Whoever has no address today may have one by the time of a reminder.
    has_email = panel.directory.approvers
    return record, bool(question.remind_every) or any(has_email[name] for name in panel.open_votes)


def _verdict(record: ApprovalRecord) -> needs.Verdict:
    voted_for = record.amendments.voted_for if record.amendments else {}
    decisions = [
        needs.decision(
            vote.member,
            vote.approves,
            write_time(vote.cast_at),
            vote.comment.decode(),
            decode(vote.form or b"{}"),
            stands_in_for=voted_for.get(vote.member, ""),
        )
        for vote in record.votes
    ]
    return needs.Verdict(record.outcome, record.timed_out, decisions)
