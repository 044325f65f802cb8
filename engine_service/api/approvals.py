"""`ApprovalService`."""

from engine_service.api import requests
from engine_service.core.faults import Fault
from engine_service.runtime.services import Services
from engine_service.store.access import Caller
from engine_service.store.approvals import ApprovalRecord, no_approval
from ripresa.v1 import approval_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

_OUTCOMES = {pb.DECISION_APPROVE: "approved", pb.DECISION_REJECT: "rejected"}
_LONGEST_COMMENT = 10_000


class ApprovalHandlers:
    def __init__(self, services: Services) -> None:
        self._approvals = services.store.approvals
        self._hints = services.hints

    async def get_approval(
        self, caller: Caller, request: pb.GetApprovalRequest
    ) -> pb.GetApprovalResponse:
        id = requests.identifier("approval_id", request.approval_id, no_approval)
        record = await self._approvals.read(id, caller.organisation_id)
        return pb.GetApprovalResponse(approval=_describe(record))

    async def decide(self, caller: Caller, request: pb.DecideRequest) -> pb.DecideResponse:
        id = requests.identifier("approval_id", request.approval_id, no_approval)
        if (outcome := _OUTCOMES.get(request.decision)) is None:
            raise requests.missing("decision")
        requests.in_range("the length of comment", len(request.comment), _LONGEST_COMMENT)
        record = await self._approvals.decide(
            id, caller.organisation_id, outcome, caller.name, request.comment
        )
        self._hints.send()
        if (record.outcome, record.decided_by) != (outcome, caller.name):
            how = " at its deadline" if record.timed_out else ""
            who = f" by {record.decided_by}" if record.decided_by else ""
            message = f"the approval was already {record.outcome}{how}{who}"
            raise Fault(Reason.REASON_APPROVAL_SETTLED, message, outcome=record.outcome)
        return pb.DecideResponse(approval=_describe(record))


def _describe(record: ApprovalRecord) -> pb.Approval:
    approval = pb.Approval(
        id=record.id,
        run_id=record.run_id,
        flow=record.flow,
        version=record.version,
        node_id=record.node_id,
        title=record.title.decode(),
        description=record.description.decode(),
        requested_by=record.requested_by,
        outcome=pb.ApprovalOutcome.Value(f"APPROVAL_OUTCOME_{record.outcome.upper()}"),
        timed_out=record.timed_out,
    )
    approval.request_time.FromDatetime(record.requested_at)
    approval.deadline_time.FromDatetime(record.deadline)
    if record.settled_at:
        approval.settle_time.FromDatetime(record.settled_at)
    if record.decided_by:
        approval.decisions.add(
            member=record.decided_by,
            decision=pb.DECISION_APPROVE if record.outcome == "approved" else pb.DECISION_REJECT,
            time=approval.settle_time,
            comment=(record.comment or b"").decode(),
        )
    return approval
