from typing import Annotated

import typer

from ripresa.v1 import approval_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.output import say, say_json, word

ApprovalId = Annotated[str, typer.Argument(metavar="APPROVAL", help="As `ripresa show` gives it.")]
Comment = Annotated[str, typer.Option(help="Why. It is kept with the decision.")]


def approve(
    approval_id: ApprovalId,
    comment: Comment = "",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Say yes to an approval."""
    _decide(pb.DECISION_APPROVE, approval_id, comment, address, token, json)


def reject(
    approval_id: ApprovalId,
    comment: Comment = "",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Say no to an approval."""
    _decide(pb.DECISION_REJECT, approval_id, comment, address, token, json)


def _decide(
    decision: pb.Decision.ValueType, id: str, comment: str, address: str, token: str, json: bool
) -> None:
    from ripresa_cli.connection import connect

    with connect(address, token) as connection:
        request = pb.DecideRequest(approval_id=id, decision=decision, comment=comment)
        response = connection.approvals.Decide(request)
    if json:
        say_json(response)
    else:
        approval = response.approval
        say(f"{word(approval, 'outcome')}: {approval.title} (run {approval.run_id})")
