from typing import Annotated

import typer

from ripresa_cli import settings
from ripresa_cli.commands.services import database_problems
from ripresa_cli.output import Problem, say, say_json

app = typer.Typer(help="Members and tokens.", no_args_is_help=True)


@app.command()
def enrol(
    organisation: str,
    member: str,
    role: Annotated[list[str], typer.Option(help="Give it once for each role.")],
    database_url: settings.DatabaseUrl,
    json: settings.Json = False,
) -> None:
    """Give a member these roles and a new token, creating it and its organisation if need be."""
    from engine_service.api.access import ROLES
    from engine_service.store import access, schema

    if unknown := set(role).difference(ROLES):
        raise Problem(f"no role `{min(unknown)}`; there are: {', '.join(ROLES)}")
    token = access.new_token()
    with database_problems():
        schema.migrate(database_url)
        access.enrol(database_url, organisation, member, role, token)
    say_json({"token": token}) if json else say(token)


@app.command()
def worker_token(database_url: settings.DatabaseUrl, json: settings.Json = False) -> None:
    """Make a token for the gateway worker."""
    from engine_service.store import access, schema

    token = access.new_token()
    with database_problems():
        schema.migrate(database_url)
        access.enrol_worker(database_url, token)
    say_json({"token": token}) if json else say(token)
