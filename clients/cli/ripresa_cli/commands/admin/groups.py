from typing import Annotated

import typer

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands.calls import call_and_say, list_as_table

app = typer.Typer()


@app.command()
def groups(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the groups."""
    list_as_table(
        (address, token, json),
        pb.ListGroupsRequest(),
        ["GROUP", "MEMBERS"],
        lambda group: [group.name, ", ".join(group.members)],
    )


@app.command()
def save_group(
    name: str,
    members: Annotated[list[str] | None, typer.Argument(help="All who are to be in it.")] = None,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Create a group, or replace its members. Flows name it as group:NAME."""
    call_and_say(
        (address, token, json),
        pb.SaveGroupRequest(group=pb.Group(name=name, members=members)),
        lambda saved: f"saved {name}: {', '.join(saved.group.members) or 'no members'}",
    )


@app.command()
def delete_group(
    name: str,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Delete a group. Its members stay."""
    call_and_say(
        (address, token, json), pb.DeleteGroupRequest(name=name), lambda _: f"deleted {name}"
    )
