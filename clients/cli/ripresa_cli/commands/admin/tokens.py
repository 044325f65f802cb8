from typing import Annotated

import typer

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands.calls import call_and_say, list_as_table

app = typer.Typer()


@app.command()
def tokens(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the tokens. Their secrets are not stored."""
    from ripresa_cli.report import format_time

    def row(each: pb.Token) -> list[str]:
        ends = format_time(each.expire_time) if each.HasField("expire_time") else "never"
        grant = "decide" if each.may_decide_for else "act" if each.may_act_for else ""
        return [
            each.id,
            f"agent:{each.agent}" if each.agent else each.member,
            "revoked" if each.HasField("revoke_time") else ends,
            grant,
            each.description,
        ]

    columns = ["ID", "MEMBER", "EXPIRES", "FOR OTHERS", "DESCRIPTION"]
    list_as_table((address, token, json), pb.ListTokensRequest(), columns, row)


@app.command()
def add_token(
    member: Annotated[
        str, typer.Argument(help="With the owner's token, leave it out for a worker's.")
    ] = "",
    agent: Annotated[
        str,
        typer.Option(metavar="CONNECTION", help="For the agents of a pull:// connection instead."),
    ] = "",
    lifetime: Annotated[str, typer.Option(help="A duration, or never.")] = "90d",
    description: Annotated[str, typer.Option(help="What it is for.")] = "",
    act_for: Annotated[bool, typer.Option("--may-act-for", help="It may act for members.")] = False,
    decide_for: Annotated[
        bool, typer.Option("--may-decide-for", help="And decide for them.")
    ] = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Make a token, and print it this once."""
    request = pb.CreateTokenRequest(
        member=member,
        agent=agent,
        lifetime=lifetime,
        description=description,
        may_act_for=act_for,
        may_decide_for=decide_for,
    )
    call_and_say((address, token, json), request, lambda response: response.secret)


@app.command()
def revoke_token(
    id: str, address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """Stop a token, by its id."""
    call_and_say(
        (address, token, json), pb.RevokeTokenRequest(token_id=id), lambda _: f"revoked {id}"
    )
