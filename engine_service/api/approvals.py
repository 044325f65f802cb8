"""`ApprovalService`."""

from collections.abc import Sequence

from engine_service.api import requests
from engine_service.api.access import PERMISSIONS
from engine_service.api.requests import Paging
from engine_service.api.stand_ins import StandInHandlers
from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.messages.approvals import OUTCOMES, describe
from engine_service.runtime.operations import approval_lists, handovers, votes
from engine_service.runtime.panels import panel_of
from engine_service.runtime.services import Services
from engine_service.store.approvals import ApprovalFilter, Vote, no_approval
from engine_service.store.runs import no_run
from engine_service.store.tokens import Caller
from ripresa.v1 import approval_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

_LONGEST_COMMENT = 10_000
_LONGEST_REASON = 1_000
_MOST_REASSIGNED = 100


class ApprovalHandlers(StandInHandlers):
    def __init__(self, services: Services) -> None:
        self._services = services
        self._approvals = services.store.approvals

    async def list_approvals(
        self, caller: Caller, request: pb.ListApprovalsRequest
    ) -> pb.ListApprovalsResponse:
        paging, response = Paging(request, requests.UUID), pb.ListApprovalsResponse()
        outcomes = [name for name, number in OUTCOMES.items() if number in request.outcomes]
        if len(outcomes) != len(set(request.outcomes)):
            raise requests.invalid("`outcomes` holds a value that is no outcome")
        if request.decidable and request.decided_by:
            raise Fault(Reason.REASON_FIELD_CONFLICT, "give `decidable` or `decided_by`, not both")
        if request.decidable and "approver" not in caller.roles:
            return response
        outcomes = outcomes or list(OUTCOMES)
        if request.stuck:
            outcomes = [name for name in outcomes if name == "pending"]
        wanted = ApprovalFilter(
            requests.short_text("decided_by", request.decided_by) or None,
            outcomes,
            requests.identifier("run_id", request.run_id, no_run) if request.run_id else None,
            *paging.id_range(request),
        )
        found, response.next_page_token = await approval_lists.search(
            self._services.store,
            caller.organisation_id,
            wanted,
            paging.count,
            decidable_by=caller.name if request.decidable else "",
            stuck=request.stuck,
        )
        voter = _voter(caller)
        paging.fill(response, ((it.position, describe(it.record, it.panel, voter)) for it in found))
        return response

    async def get_approval(
        self, caller: Caller, request: pb.GetApprovalRequest
    ) -> pb.GetApprovalResponse:
        id = _approval_id(caller, request.approval_id)
        record = await self._approvals.look(id, caller.organisation_id)
        panel = None
        if not record.settled_at:
            panel = await panel_of(self._services.store, caller.organisation_id, record)
        return pb.GetApprovalResponse(approval=describe(record, panel, _voter(caller)))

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
        return pb.DecideResponse(approval=describe(record))

    async def reassign_approval(
        self, caller: Caller, request: pb.ReassignApprovalRequest
    ) -> pb.ReassignApprovalResponse:
        id = _approval_id(caller, request.approval_id)
        removed, added = _names("remove", request.remove), _names("add", request.add)
        if not added:
            raise requests.missing("add")
        if both := set(removed).intersection(added):
            message = f"{quote(min(both))} is both to be taken off and to be added"
            raise Fault(Reason.REASON_FIELD_CONFLICT, message)
        requests.in_range("the length of comment", len(request.comment), _LONGEST_REASON)
        record, panel = await handovers.reassign(
            self._services, caller, id, removed, added, request.comment
        )
        return pb.ReassignApprovalResponse(approval=describe(record, panel, _voter(caller)))


def _voter(caller: Caller) -> str:
    """Empty for a backend that acts for an approver, and may not decide for them."""
    return "" if PERMISSIONS["Decide"].isdisjoint(caller.roles) else caller.name


def _approval_id(caller: Caller, given: str) -> str:
    id = requests.identifier("approval_id", given, no_approval)
    if caller.only_approval not in (None, id):
        raise no_approval(id)
    return id


def _names(field: str, given: Sequence[str]) -> list[str]:
    requests.in_range(f"the number of names in `{field}`", len(given), _MOST_REASSIGNED)
    return [requests.short_text(field, name, required=True) for name in dict.fromkeys(given)]
