"""An approval, as callers see it."""

from collections.abc import Collection

from engine_service.core.panel import Amendments, Panel
from engine_service.core.people import groups_in
from engine_service.core.times import put_time
from engine_service.store.approvals import ApprovalRecord
from ripresa.names import short_names
from ripresa.v1 import approval_service_pb2 as pb

OUTCOMES = short_names(pb.ApprovalOutcome.DESCRIPTOR)[1]
_CHANGES = short_names(pb.ApprovalChangeKind.DESCRIPTOR)[1]


def describe(record: ApprovalRecord, panel: Panel | None = None, caller: str = "") -> pb.Approval:
    """With the panel of a pending approval, it also says how that stands today."""
    amendments = record.amendments
    approval = pb.Approval(
        id=record.id,
        run_id=record.run_id,
        flow=record.flow,
        version=record.version,
        node_id=record.node_id,
        title=record.title.decode(),
        description=record.description.decode(),
        form_json=(record.form or b"").decode(),
        quorum=record.quorum,
        four_eyes=record.four_eyes,
        eligible=(panel.listed if panel else amendments.listed) if amendments else record.eligible,
        requested_by=record.requested_by,
        requested_via=record.requested_via,
        outcome=pb.ApprovalOutcome.ValueType(OUTCOMES[record.outcome]),
        timed_out=record.timed_out,
    )
    put_time(approval.request_time, record.requested_at)
    put_time(approval.deadline_time, record.deadline)
    if record.settled_at:
        put_time(approval.settle_time, record.settled_at)
    voted_for = amendments.voted_for if amendments else {}
    for vote in record.votes:
        added = approval.decisions.add(
            member=vote.member,
            via=vote.via,
            stands_in_for=voted_for.get(vote.member),
            decision=pb.DECISION_APPROVE if vote.approves else pb.DECISION_REJECT,
            comment=vote.comment.decode(),
            form_json=(vote.form or b"").decode(),
        )
        put_time(added.time, vote.cast_at)
    if amendments:
        approval.groups.extend(groups_in(record.eligible))
        _add_amendments(approval, amendments, panel.authors if panel else ())
    if panel:
        votes = panel.open_votes
        approval.stuck, approval.decidable_for = panel.is_stuck, votes.get(caller, "")
        approval.without_role.extend(panel.without_role)
        approval.stand_ins.update({name: other for other, name in votes.items() if other != name})
    return approval


def _add_amendments(
    approval: pb.Approval, amendments: Amendments, authors: Collection[str]
) -> None:
    for change in amendments.changes:
        added = approval.changes.add(
            kind=pb.ApprovalChangeKind.ValueType(_CHANGES[change.kind]),
            removed=change.removed,
            added=change.added,
            actor=change.actor,
            via=change.via,
            comment=change.comment.decode(),
        )
        put_time(added.time, change.at)
    if approval.outcome == pb.APPROVAL_OUTCOME_PENDING:
        barred = amendments.taken_off.union(authors, amendments.involved)
        for escalation in amendments.escalations:
            if to := [name for name in escalation.to if name not in barred]:
                put_time(approval.escalations.add(to=to).time, escalation.at)
