from typing import Annotated

import typer

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import call_and_say, list_as_table
from ripresa_cli.commands.services import database_problems
from ripresa_cli.output import say, say_json

app = typer.Typer()


@app.command()
def connections(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the connections."""
    list_as_table(
        (address, token, json),
        pb.ListConnectionsRequest(),
        ["CONNECTION", "ORIGIN", "CREDENTIALS"],
        lambda each: [each.name, each.origin, ", ".join(each.credential_names)],
    )


@app.command()
def save_connection(
    name: str,
    origin: Annotated[str, typer.Argument(help="https://HOST, or grpcs://HOST:PORT for an agent.")],
    credentials: Annotated[
        list[str] | None,
        typer.Option(
            "--credential",
            metavar="HEADER=@FILE",
            help="Or HEADER=VALUE, which other users can see.",
        ),
    ] = None,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Create a connection, or replace it with all its credentials."""
    given = arguments.pairs(credentials)
    values = {header: arguments.in_place_or_file(value) for header, value in given.items()}
    request = pb.SaveConnectionRequest(name=name, origin=origin, credentials=values)
    call_and_say((address, token, json), request, lambda _: f"saved {name}")


@app.command()
def delete_connection(
    name: str,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Delete a connection."""
    call_and_say(
        (address, token, json), pb.DeleteConnectionRequest(name=name), lambda _: f"deleted {name}"
    )


@app.command()
def new_key() -> None:
    """Print a new key for RIPRESA_SECRET_KEYS."""
    from engine_service.store import vault

    say(vault.new_key())


@app.command()
def rotate_key(
    database_url: settings.DatabaseUrl,
    secret_keys: settings.SecretKeys,
    json: settings.Json = False,
) -> None:
    """Encrypt every credential afresh under the first of the keys."""
    from engine_service import startup
    from engine_service.store.enrolment import directly

    vault = startup.vault(secret_keys)
    with database_problems():
        count = directly(database_url, lambda store: store.connections.rotate(vault))
    say_json({"rotated": count}) if json else say(f"connections now under the first key: {count}")
