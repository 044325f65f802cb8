"""A wait for an approval: ask it, see that the approvers get their mail, and read the verdict."""

from functools import partial

from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.needs import NotYet
from engine_service.core.times import write_time
from engine_service.core.values import decode
from engine_service.core.walk.continuation import Wait
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.waits.approval_mail import Mailing
from engine_service.runtime.waits.handler import Handler, Report
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.ids import new_id
from ripresa.v1.reason_pb2 import Reason


class Approvals(Handler):
    def __init__(self, run: ActiveRun) -> None:
        super().__init__(run)
        # The approvals whose mail is being sent.
        self._mailing: set[str] = set()

    async def begin(self, wait: Wait) -> Report:
        record, has_addressees = await _draft(self._run, wait)
        self._run.walk.attach(wait, record.id)
        self._run.journal.approvals.append(record)
        return self._pending(wait, record) if has_addressees else Report(NotYet(record.deadline))

    async def look(self, wait: Wait) -> Report:
        run, id = self._run, wait.visit.subject_id
        known = (run.settled_approval, *run.journal.approvals)
        if (record := next((each for each in known if each and each.id == id), None)) is None:
            record = await run.with_retries(
                self._store.approvals.look, id, run.origin.organisation_id
            )
        if record.outcome == "withdrawn":
            raise ClaimLost(
                run.origin.id
            )  # While a walk waits for it, only the run's end does that.
        if record.settled_at:
            return Report(_verdict(record), min(record.settled_at, record.deadline))
        return self._pending(wait, record)

    def stop(self, wait: Wait) -> None:
        if id := wait.visit.subject_id:
            self._run.journal.actions.append(lambda store: store.approvals.withdraw(id))

    def _pending(self, wait: Wait, record: ApprovalRecord) -> Report:
        run, mailer = self._run, self._run.services.mailer
        if mailer is None:
            return Report(NotYet(record.deadline))
        if (run.parent and not run.walk.is_forked) or run.services.draining.is_set():
            # The mail is left to a resume, so that it holds up neither a parent nor a shutdown.
            return Report(NotYet(self._clock.now()))
        meanwhile = NotYet(record.deadline, wait.last_error)
        if record.id in self._mailing:
            return Report(meanwhile)
        assert isinstance(wait.need, needs.Question)
        # A slow mail server holds up no decision. The vote that settles a run's only wait takes the
        # claim away, and any other nudges the run.
        mailing = Mailing(run, mailer, record, wait.need.remind_every)
        return Report(meanwhile, work=partial(self._mail, mailing))

    async def _mail(self, mailing: Mailing) -> NotYet:
        approval = mailing.approval
        self._mailing.add(approval.id)
        try:
            wake_at, last_error = await mailing.deliver()
        finally:
            self._mailing.discard(approval.id)
        return NotYet(min(wake_at, approval.deadline), last_error)


async def _draft(run: ActiveRun, wait: Wait) -> tuple[ApprovalRecord, bool]:
    """The approval to ask, and whether any who can decide it has a mail address."""
    visit, question = wait.visit, wait.need
    assert isinstance(question, needs.Question)
    members, origin, flow = run.services.store.members, run.origin, run.flow
    approvers = await run.with_retries(members.approvers, origin.organisation_id)
    named = list(approvers) if question.approvers is None else question.approvers
    if others := [name for name in named if name not in approvers]:
        await run.with_retries(members.all_of, origin.organisation_id, others)
    involved = (origin.started_by, origin.started_via, flow.saved_by, flow.saved_via)
    shut_out = (*involved, *run.walk.continuation.involved) if question.four_eyes else ()
    eligible = [name for name in named if name in approvers and name not in shut_out]
    if len(eligible) < question.quorum:
        rule = ", and not have saved the flow, or started or moved the run" if shut_out else ""
        raise Fault(
            Reason.REASON_QUORUM_UNREACHABLE,
            f"the quorum is {question.quorum}, and {len(eligible)} can decide. "
            f"To decide, a member must hold the `approver` role{rule}",
        )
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
        eligible=eligible,
        requested_by=origin.started_by,
        requested_via=origin.started_via,
        requested_at=visit.start,
        deadline=question.until,
        outcome_on_timeout=question.outcome_on_timeout,
    )
    return record, any(approvers[name] for name in eligible)


def _verdict(record: ApprovalRecord) -> needs.Verdict:
    decisions = [
        needs.decision(
            vote.member,
            vote.approves,
            write_time(vote.cast_at),
            vote.comment.decode(),
            decode(vote.form or b"{}"),
        )
        for vote in record.votes
    ]
    return needs.Verdict(record.outcome, record.timed_out, decisions)
