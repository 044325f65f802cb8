from collections.abc import Callable
from typing import Annotated

import typer

from ripresa.v1 import approval_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import Options, say_list
from ripresa_cli.connection import connect
from ripresa_cli.output import say, say_json

ApprovalId = Annotated[
    str, typer.Argument(metavar="APPROVAL", help="As `ripresa approvals` lists it.")
]
Comment = Annotated[str, typer.Option(help="Why. It is kept with the decision.")]


def approvals(
    every: Annotated[bool, typer.Option("--all", help="The whole history instead.")] = False,
    stuck: Annotated[
        bool, typer.Option("--stuck", help="Those that can no longer reach their quorum instead.")
    ] = False,
    decided_by: Annotated[
        str, typer.Option(metavar="MEMBER", help="That member's votes instead.")
    ] = "",
    run: Annotated[str, typer.Option(help="Only this run's: its id, or FLOW:KEY.")] = "",
    since: arguments.Since = "",
    limit: arguments.Limit = 50,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """List the approvals that you can decide now."""
    from ripresa_cli.report import say_approval

    def say_all(found: list[pb.Approval]) -> None:
        for approval in found:
            say_approval(approval)
        if not found:
            say("none")

    request = pb.ListApprovalsRequest(
        decidable=not (every or stuck or decided_by),
        stuck=stuck,
        decided_by=decided_by,
        page_size=min(limit, 200),
    )
    if since:
        request.from_time.FromDatetime(arguments.time_of(since, -1))
    with connect(address, token) as client:
        if run:
            request.run_id = arguments.id_of_run(client, run)
        say_list(client, request, say_all, limit, json=json)


def reassign(
    approval_id: ApprovalId,
    add: Annotated[
        list[str], typer.Option("--to", metavar="NAME", help="A member or group:NAME to add.")
    ],
    remove: Annotated[
        list[str] | None, typer.Option("--from", metavar="NAME", help="One to take off.")
    ] = None,
    comment: Annotated[str, typer.Option(help="Why. It is kept on the record.")] = "",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Change who can decide a pending approval. For admins."""
    request = pb.ReassignApprovalRequest(
        approval_id=approval_id, remove=remove, add=add, comment=comment
    )
    _change((address, token, json), request)


def _change(options: Options, request: pb.DecideRequest | pb.ReassignApprovalRequest) -> None:
    from ripresa_cli.report import say_approval

    address, token, json = options
    with connect(address, token) as client:
        response = client.call(request)
    say_json(response) if json else say_approval(response.approval)


def _decider(decision: pb.Decision.ValueType, name: str, summary: str) -> Callable[..., None]:
    def decide(
        approval_id: ApprovalId,
        comment: Comment = "",
        form: arguments.JsonText = "",
        address: settings.Address = "",
        token: settings.Token = "",
        json: settings.Json = False,
    ) -> None:
        request = pb.DecideRequest(
            approval_id=approval_id,
            decision=decision,
            comment=comment,
            form_json=arguments.json_text(form),
        )
        _change((address, token, json), request)

    decide.__name__, decide.__doc__ = name, summary
    return decide


approve = _decider(pb.DECISION_APPROVE, "approve", "Say yes to an approval.")
reject = _decider(pb.DECISION_REJECT, "reject", "Say no to an approval.")
