from typing import Annotated

import typer

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import change, listing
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
    admins, outsiders = new_secret(), {"worker": new_secret(), "owner": new_secret()}
    with database_problems():
        schema.migrate(database_url)
        enrolment.enrol(database_url, name, {admins: member}, outsiders)
    tokens = {"admin": admins, **outsiders}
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
    change((address, token, json), request, lambda response: response.secret)


@app.command()
def organisations(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the organisations. Needs the owner's token."""
    listing(
        (address, token, json), pb.ListOrganisationsRequest(), ["ORGANISATION"], lambda name: [name]
    )


@app.command()
def audit(
    limit: arguments.Limit = 50,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Show the audit log, newest first."""
    from ripresa_cli.report import moment

    def row(entry: pb.AuditEntry) -> list[str]:
        actor = f"{entry.actor} (via {entry.via})" if entry.via else entry.actor
        return [moment(entry.time), actor, entry.action, entry.subject, entry.detail_json]

    columns = ["TIME", "BY", "ACTION", "SUBJECT", "DETAIL"]
    listing((address, token, json), pb.ListAuditEntriesRequest(), columns, row, limit)
