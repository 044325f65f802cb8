"""`ApprovalService`."""

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.times import put_time
from engine_service.runtime.operations import votes
from engine_service.runtime.services import Services
from engine_service.store.approvals import ApprovalFilter, ApprovalRecord, Vote, no_approval
from engine_service.store.runs import no_run
from engine_service.store.tokens import Caller
from ripresa.names import short_names
from ripresa.v1 import approval_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

_OUTCOMES = short_names(pb.ApprovalOutcome.DESCRIPTOR)[1]
_LONGEST_COMMENT = 10_000


class ApprovalHandlers:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._approvals = services.store.approvals

    async def list_approvals(
        self, caller: Caller, request: pb.ListApprovalsRequest
    ) -> pb.ListApprovalsResponse:
        paging, response = Paging(request, requests.UUID), pb.ListApprovalsResponse()
        outcomes = [name for name, number in _OUTCOMES.items() if number in request.outcomes]
        if len(outcomes) != len(set(request.outcomes)):
            raise requests.invalid("`outcomes` holds a value that is no outcome")
        if request.decidable and request.decided_by:
            raise Fault(Reason.REASON_FIELD_CONFLICT, "give `decidable` or `decided_by`, not both")
        if request.decidable and "approver" not in caller.roles:
            return response
        wanted = ApprovalFilter(
            caller.name if request.decidable else None,
            requests.short_text("decided_by", request.decided_by) or None,
            outcomes or list(_OUTCOMES),
            requests.identifier("run_id", request.run_id, no_run) if request.run_id else None,
            *paging.id_range(request.from_time, request.to_time),
        )
        found = await self._approvals.page(caller.organisation_id, wanted, paging.count)
        paging.fill(response, ((key, _describe(record)) for key, record in found))
        return response

    async def get_approval(
        self, caller: Caller, request: pb.GetApprovalRequest
    ) -> pb.GetApprovalResponse:
        id = _approval_id(caller, request.approval_id)
        record = await self._approvals.look(id, caller.organisation_id)
        return pb.GetApprovalResponse(approval=_describe(record))

    async def decide(self, caller: Caller, request: pb.DecideRequest) -> pb.DecideResponse:
        id = _approval_id(caller, request.approval_id)
        if request.decision not in (pb.DECISION_APPROVE, pb.DECISION_REJECT):
            raise requests.missing("decision")
        requests.in_range("the length of comment", len(request.comment), _LONGEST_COMMENT)
        form = None
        if request.form_json:
            _, form = await requests.payload("the form", request.form_json)
        limits.check_size("the form", len(form or b""), limits.FORM_BYTES)
        approves, now = request.decision == pb.DECISION_APPROVE, self._services.clock.now()
        vote = Vote(caller.name, caller.via, approves, request.comment.encode(), form, now)
        record = await votes.cast(self._services, caller.organisation_id, id, vote)
        return pb.DecideResponse(approval=_describe(record))


def _approval_id(caller: Caller, given: str) -> str:
    id = requests.identifier("approval_id", given, no_approval)
    if caller.only_approval not in (None, id):
        raise no_approval(id)
    return id


def _describe(record: ApprovalRecord) -> pb.Approval:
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
        eligible=record.eligible,
        requested_by=record.requested_by,
        requested_via=record.requested_via,
        outcome=pb.ApprovalOutcome.ValueType(_OUTCOMES[record.outcome]),
        timed_out=record.timed_out,
    )
    put_time(approval.request_time, record.requested_at)
    put_time(approval.deadline_time, record.deadline)
    if record.settled_at:
        put_time(approval.settle_time, record.settled_at)
    for vote in record.votes:
        added = approval.decisions.add(
            member=vote.member,
            via=vote.via,
            decision=pb.DECISION_APPROVE if vote.approves else pb.DECISION_REJECT,
            comment=vote.comment.decode(),
            form_json=(vote.form or b"").decode(),
        )
        put_time(added.time, vote.cast_at)
    return approval
