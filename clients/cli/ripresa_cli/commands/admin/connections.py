from collections.abc import Iterable
from typing import Annotated

import typer

from ripresa.v1 import admin_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import call_and_say, list_as_table
from ripresa_cli.commands.services import database_problems
from ripresa_cli.connection import connect
from ripresa_cli.output import Problem, say, say_json

app = typer.Typer()


@app.command()
def connections(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the connections."""
    list_as_table(
        (address, token, json),
        pb.ListConnectionsRequest(),
        ["CONNECTION", "ORIGIN", "CREDENTIALS", "LIMITS"],
        _row,
    )


def _row(connection: pb.Connection) -> list[str]:
    origin = connection.origin + "/[redacted]" * connection.has_secret_url
    credentials = [*connection.credential_names, *["OAuth2"] * connection.uses_oauth2]
    limits = [connection.rate, f"{connection.concurrency} at once" * bool(connection.concurrency)]
    return [connection.name, origin, ", ".join(credentials), ", ".join(filter(None, limits))]


@app.command()
def save_connection(
    name: str,
    url: Annotated[
        str,
        typer.Argument(
            help="https://HOST, grpcs://HOST:PORT for an agent, or pull:// for agents that call "
            "in. A path and a query are kept secret: give such a URL as @FILE."
        ),
    ],
    credentials: Annotated[
        list[str] | None,
        typer.Option(
            "--credential",
            metavar="HEADER=@FILE",
            help="Or HEADER=VALUE, which other users can see.",
        ),
    ] = None,
    rate: Annotated[
        str, typer.Option(metavar="N/PERIOD", help="The most attempts to begin: 5/s, 100/m.")
    ] = "",
    concurrency: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="The most attempts under way at once.")
    ] = None,
    oauth2_token_url: Annotated[
        str, typer.Option(metavar="URL", help="Fetch a token there, by client credentials.")
    ] = "",
    oauth2_client_id: Annotated[
        str, typer.Option(metavar="ID", help="The client that asks for the token.")
    ] = "",
    oauth2_client_secret: Annotated[str, typer.Option(metavar="@FILE", help="Its secret.")] = "",
    oauth2_scopes: Annotated[
        list[str] | None,
        typer.Option("--oauth2-scope", metavar="SCOPE", help="Once for each scope to ask for."),
    ] = None,
    oauth2_parameters: Annotated[
        list[str] | None,
        typer.Option("--oauth2-parameter", metavar="NAME=VALUE", help="Such as audience=..."),
    ] = None,
    oauth2_secret_in_body: Annotated[
        bool, typer.Option("--oauth2-secret-in-body", help="For a server that takes no Basic.")
    ] = False,
    drop_secrets: Annotated[
        bool, typer.Option("--drop-secrets", help="Drop those that it has and are not given again.")
    ] = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Create a connection, or replace it with all its credentials and limits."""
    given = arguments.pairs(credentials)
    values = {header: arguments.in_place_or_file(value) for header, value in given.items()}
    oauth2 = pb.OAuth2(
        token_url=oauth2_token_url,
        client_id=oauth2_client_id,
        client_secret=arguments.in_place_or_file(oauth2_client_secret),
        scopes=oauth2_scopes,
        parameters=arguments.pairs(oauth2_parameters),
        secret_in_body=oauth2_secret_in_body,
    )
    request = pb.SaveConnectionRequest(
        name=name,
        origin=arguments.in_place_or_file(url).strip(),
        credentials=values,
        rate=rate,
        concurrency=concurrency or 0,
        oauth2=oauth2 if oauth2.ByteSize() else None,
    )
    with connect(address, token) as client:
        if not drop_secrets:
            _refuse_to_drop_secrets(client.each(pb.ListConnectionsRequest()), request)
        response = client.call(request)
    say_json(response) if json else say(f"saved {name}")


def _refuse_to_drop_secrets(
    connections: Iterable[pb.Connection], request: pb.SaveConnectionRequest
) -> None:
    from service_common.connections import dropped_secrets

    old = next((each for each in connections if each.name == request.name), None)
    if old and (lost := dropped_secrets(old, request)):
        raise Problem(
            f"saving would drop these secrets of `{old.name}`: {', '.join(lost)}. "
            "Give them again, or pass --drop-secrets"
        )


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
    """Encrypt all that is encrypted afresh, under the first of the keys."""
    from engine_service import startup
    from engine_service.store import Store, sealing
    from engine_service.store.enrolment import directly

    vault = startup.vault(secret_keys)

    async def rotate(store: Store) -> int:
        return await store.connections.rotate(vault) + await store.webhooks.rotate(vault)

    with database_problems():
        count = directly(database_url, rotate)
        runs, unopened = directly(
            database_url, lambda store: sealing.rotate(store.database, vault), atomically=False
        )
    if json:
        say_json({"rotated": count, "runs": runs, "unopened_runs": unopened})
    else:
        say(f"connections and webhooks now under the first key: {count}; runs: {runs}")
    if unopened:
        raise Problem(f"runs that no key opens: {len(unopened):,}, such as {unopened[0]}")
