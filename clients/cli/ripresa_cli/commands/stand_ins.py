from typing import Annotated

import typer

from ripresa.v1 import approval_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import call_and_say, list_as_table
from ripresa_cli.output import Problem


def stand_in(
    name: Annotated[str, typer.Argument(metavar="[STAND_IN]", help="An approver.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="RFC 3339, or how long: 14d.")] = "",
    member: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="MEMBER",
            callback=arguments.not_empty,
            help="Who is away, if not you. For admins.",
        ),
    ] = None,
    end: Annotated[bool, typer.Option("--end", help="End the present one now.")] = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Let another approver cast your votes for a while."""
    from ripresa_cli.report import format_time

    if (bool(name), bool(until)) != (not end, not end):
        raise Problem("give a stand-in and --until, or else --end")
    options = address, token, json
    if end:
        return call_and_say(
            options, pb.EndStandInRequest(member=member or ""), lambda _: "no stand-in"
        )
    request = pb.SaveStandInRequest(member=member or "", stand_in=name)
    request.until_time.FromDatetime(arguments.time_of(until, +1))

    def describe(response: pb.SaveStandInResponse) -> str:
        saved = response.stand_in
        return f"{name} stands in for {saved.member} until {format_time(saved.until_time)}"

    return call_and_say(options, request, describe)


def stand_ins(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List who stands in for whom."""
    from ripresa_cli.report import format_time

    list_as_table(
        (address, token, json),
        pb.ListStandInsRequest(),
        ["MEMBER", "STAND-IN", "UNTIL"],
        lambda each: [each.member, each.stand_in, format_time(each.until_time)],
    )
