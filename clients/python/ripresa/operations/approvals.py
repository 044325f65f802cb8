"""Reading, deciding and reassigning approvals, and naming stand-ins."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from ripresa.methods import Many, One, Plan
from ripresa.names import long_name
from ripresa.operations.arguments import id_of, json_text, time_range
from ripresa.results import (
    Approval,
    Outcome,
    Run,
    StandIn,
    Waiting,
)
from ripresa.v1 import approval_service_pb2 as approvals_pb

# An approval, a wait for it, a run that waits for no other, or its id.
ApprovalLike = Approval | Waiting | Run | str


class ApprovalOperations:
    @One
    def approve(
        self, approval: ApprovalLike, *, comment: str = "", form: Any = None
    ) -> Plan[Approval]:
        """Says yes to an approval, or to the one that a run was seen to wait for."""
        return _decide(approval, approvals_pb.DECISION_APPROVE, comment, form)

    @One
    def reject(
        self, approval: ApprovalLike, *, comment: str = "", form: Any = None
    ) -> Plan[Approval]:
        """Says no to an approval, or to the one that a run was seen to wait for."""
        return _decide(approval, approvals_pb.DECISION_REJECT, comment, form)

    @One
    def get_approval(self, approval: ApprovalLike) -> Plan[Approval]:
        """The approval as it stands."""
        return Plan(approvals_pb.GetApprovalRequest(approval_id=_approval_id(approval)), _approval)

    @Many
    def approvals(
        self,
        *,
        decidable: bool = False,
        stuck: bool = False,
        decided_by: str = "",
        outcomes: Iterable[Outcome] = (),
        run: Run | str = "",
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Plan[Approval]:
        """Approvals, newest first. With `decidable`, those that the caller can decide now."""
        names = [long_name(approvals_pb.ApprovalOutcome.DESCRIPTOR, each) for each in outcomes]
        fields: dict[str, Any] = {"outcomes": names, **time_range(since, until)}
        request = approvals_pb.ListApprovalsRequest(
            decidable=decidable, stuck=stuck, decided_by=decided_by, run_id=id_of(run), **fields
        )
        return Plan(request, Approval)

    @One
    def reassign(
        self,
        approval: ApprovalLike,
        *,
        add: str | Iterable[str],
        remove: str | Iterable[str] = (),
        comment: str = "",
    ) -> Plan[Approval]:
        """Changes who may decide a pending approval: members, and groups as `group:NAME`."""
        request = approvals_pb.ReassignApprovalRequest(
            approval_id=_approval_id(approval),
            remove=_names(remove),
            add=_names(add),
            comment=comment,
        )
        return Plan(request, _approval)

    @One
    def save_stand_in(self, stand_in: str, until: datetime, *, member: str = "") -> Plan[StandIn]:
        """Lets an approver cast the caller's votes until then. An admin may give another member."""
        request = approvals_pb.SaveStandInRequest(member=member, stand_in=stand_in)
        request.until_time.FromDatetime(until.astimezone())
        return Plan(request, lambda response: StandIn(response.stand_in))

    @One
    def end_stand_in(self, *, member: str = "") -> Plan[None]:
        """Ends the caller's stand-in now. An admin may give another member."""
        return Plan(approvals_pb.EndStandInRequest(member=member), lambda _: None)

    @Many
    def stand_ins(self, *, involving: str = "") -> Plan[StandIn]:
        """Those that hold now. With `involving`, only that member's, in either direction."""
        return Plan(approvals_pb.ListStandInsRequest(involving=involving), StandIn)


def _names(given: str | Iterable[str]) -> Iterable[str]:
    return [given] if isinstance(given, str) else given


def _decide(
    approval: ApprovalLike,
    decision: approvals_pb.Decision.ValueType,
    comment: str,
    form: Any,
) -> Plan[Approval]:
    request = approvals_pb.DecideRequest(
        approval_id=_approval_id(approval),
        decision=decision,
        comment=comment,
        form_json=json_text(form, "form"),
    )
    return Plan(request, _approval)


def _approval_id(thing: ApprovalLike) -> str:
    if isinstance(thing, Waiting):
        return thing.approval_id
    if not isinstance(thing, Run):
        return id_of(thing)
    run = thing.proto
    ids = [wait.approval_id for wait in run.waits or [run.waiting] if wait.approval_id]
    if len(ids) > 1:
        raise ValueError(f"run {run.id} waits for {len(ids)} approvals; give one of its `waits`")
    return str(ids[0]) if ids else ""


def _approval(response: Any) -> Approval:
    return Approval(response.approval)
