from typing import Annotated

import typer

from ripresa.names import short_names
from ripresa.v1 import admin_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands.calls import call_and_say, list_as_table
from ripresa_cli.connection import connect
from ripresa_cli.output import Problem

app = typer.Typer()

_ROLES = short_names(pb.Role.DESCRIPTOR)[1]


@app.command()
def members(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the members."""

    def row(member: pb.Member) -> list[str]:
        roles = ", ".join(name for name, number in _ROLES.items() if number in member.roles)
        return [member.name, roles, member.email, member.locale]

    list_as_table(
        (address, token, json), pb.ListMembersRequest(), ["MEMBER", "ROLES", "EMAIL", "LOCALE"], row
    )


@app.command()
def save_member(
    name: str,
    roles: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="ROLE", help=f"Once for each of: {', '.join(_ROLES)}."),
    ] = None,
    email: Annotated[str | None, typer.Option(help="Where its mail goes.")] = None,
    locale: Annotated[str | None, typer.Option(help="The language of its mail.")] = None,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Create a member, or change what is given of one. The roles given replace its own."""
    from ripresa import NotFound

    if unknown := set(roles or ()).difference(_ROLES):
        raise Problem(f"no role `{min(unknown)}`; there are: {', '.join(_ROLES)}")
    with connect(address, token) as client:
        try:
            member = client.call(pb.GetMemberRequest(name=name)).member
        except NotFound:
            member = pb.Member(name=name, roles=[pb.ROLE_VIEWER])
    if roles:
        member.roles[:] = [pb.Role.ValueType(_ROLES[role]) for role in roles]
    member.email = member.email if email is None else email
    member.locale = member.locale if locale is None else locale
    call_and_say(
        (address, token, json), pb.SaveMemberRequest(member=member), lambda _: f"saved {name}"
    )


@app.command()
def delete_member(
    name: str,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Delete a member and its tokens."""
    call_and_say(
        (address, token, json), pb.DeleteMemberRequest(name=name), lambda _: f"deleted {name}"
    )
