"""A run's side of an approval: ask, see that the approvers are told, and look."""

from engine_service.core import needs
from engine_service.core.faults import Fault
from engine_service.core.times import write_time
from engine_service.core.values import decode
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.driving.journal import Journal
from engine_service.runtime.waits import approval_mail
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.ids import new_id
from engine_service.store.records import RunRecord
from ripresa.v1.reason_pb2 import Reason


async def await_verdict(journal: Journal, question: needs.Question) -> needs.Verdict | RunRecord:
    services, state = journal.services, journal.walk.continuation
    is_new, has_post = not state.waiting.visit.subject_id, True
    if is_new:
        record, has_post = await _draft(journal, question)
        state.waiting.visit.subject_id, journal.approval = record.id, record
    elif (record := await _look(journal)).settled_at:
        return _verdict(record)
    state.park()
    if services.mailer is None or not has_post:
        return await journal.park(record.deadline)
    if journal.parent or services.draining.is_set():
        # The mail is left to a resume, so that it keeps neither a parent nor a shutdown waiting.
        return await journal.park(services.clock.now())
    if is_new:
        await journal.commit_and_keep_claim()

    # A slow mail server holds up no decision: one that settles the approval takes this claim away.
    post = approval_mail.Mailing(journal, services.mailer, record, question.remind_every)
    wake_at, last_error = await journal.claim.unless_lost(post.deliver())
    return await journal.park(min(wake_at, record.deadline), last_error)


async def _draft(journal: Journal, question: needs.Question) -> tuple[ApprovalRecord, bool]:
    """The approval to ask, and whether any who can decide it has a mail address."""
    members, origin, flow = journal.services.store.members, journal.origin, journal.flow
    approvers = await journal.retry_while_database_is_down(
        members.approvers, origin.organisation_id
    )
    named = list(approvers) if question.approvers is None else question.approvers
    if others := [name for name in named if name not in approvers]:
        await journal.retry_while_database_is_down(members.all_of, origin.organisation_id, others)
    involved = (origin.started_by, origin.started_via, flow.saved_by, flow.saved_via)
    shut_out = involved if question.four_eyes else ()
    eligible = [name for name in named if name in approvers and name not in shut_out]
    if len(eligible) < question.quorum:
        rule = ", and not be the flow's author or the run's starter" if shut_out else ""
        raise Fault(
            Reason.REASON_QUORUM_UNREACHABLE,
            f"the quorum is {question.quorum}, and {len(eligible)} can decide. "
            f"To decide, a member must hold the `approver` role{rule}",
        )
    visit = journal.walk.continuation.waiting.visit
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


async def _look(journal: Journal) -> ApprovalRecord:
    id, origin = journal.walk.continuation.waiting.visit.subject_id, journal.origin
    record, look = journal.settled, journal.services.store.approvals.look
    if record is None or record.id != id:
        record = await journal.retry_while_database_is_down(look, id, origin.organisation_id)
    if record.outcome == "withdrawn":
        raise ClaimLost(origin.id)  # Only the end of its run withdraws an approval.
    return record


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
