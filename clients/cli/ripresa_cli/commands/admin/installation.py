from typing import Annotated

import typer

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import call_and_say, list_as_table
from ripresa_cli.commands.services import database_problems
from ripresa_cli.output import say_json, say_table

app = typer.Typer()

Admin = Annotated[str, typer.Option(help="The name of its first admin.")]


@app.command()
def init(
    organisation: str,
    database_url: settings.DatabaseUrl,
    admin: Admin = "admin",
    json: settings.Json = False,
) -> None:
    """Make a database's first organisation, and tokens for its admin, a worker and the owner.

    Run again, it adds new tokens and takes nothing away, so it is also the way back in.
    """
    from engine_service.api.requests import new_name
    from engine_service.store import enrolment, schema
    from engine_service.store.members import Member
    from engine_service.store.tokens import new_secret

    name, member = (
        new_name("ORGANISATION", organisation),
        Member(new_name("--admin", admin), ["admin"]),
    )
    admin_token, installation_tokens = new_secret(), {"worker": new_secret(), "owner": new_secret()}
    with database_problems():
        schema.migrate(database_url)
        enrolment.enrol(database_url, name, {admin_token: member}, installation_tokens)
    tokens = {"admin": admin_token, **installation_tokens}
    say_json(tokens) if json else say_table(("FOR", "TOKEN (shown only now)"), list(tokens.items()))


@app.command()
def add_organisation(
    name: str,
    admin: Admin = "admin",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Create an organisation, and print its admin's token. Needs the owner's token."""
    request = pb.CreateOrganisationRequest(name=name, admin=admin)
    call_and_say((address, token, json), request, lambda response: response.secret)


@app.command()
def organisations(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the organisations. Needs the owner's token."""
    list_as_table(
        (address, token, json), pb.ListOrganisationsRequest(), ["ORGANISATION"], lambda name: [name]
    )


@app.command()
def audit(
    by: Annotated[str, typer.Option(metavar="MEMBER", help="Only what this member did.")] = "",
    action: Annotated[str, typer.Option(help="Only this call, such as SaveMember.")] = "",
    subject: Annotated[str, typer.Option(help="Only changes to what has this name or id.")] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help="RFC 3339, or how long ago: 2d.")] = "",
    limit: arguments.Limit = 50,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Show the audit log, newest first."""
    from ripresa_cli.report import format_time

    def row(entry: pb.AuditEntry) -> list[str]:
        actor = f"{entry.actor} (via {entry.via})" if entry.via else entry.actor
        return [format_time(entry.time), actor, entry.action, entry.subject, entry.detail_json]

    request = pb.ListAuditEntriesRequest(actor=by, action=action, subject=subject)
    if since:
        request.from_time.FromDatetime(arguments.time_of(since, -1))
    columns = ["TIME", "BY", "ACTION", "SUBJECT", "DETAIL"]
    list_as_table((address, token, json), request, columns, row, limit)
