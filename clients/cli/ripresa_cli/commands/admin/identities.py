from typing import Annotated

import typer

from ripresa.v1 import sign_in_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands.calls import call_and_say, list_as_table

app = typer.Typer()

# Some providers' subjects can begin with a hyphen.
_ANY_SUBJECT = {"ignore_unknown_options": True}
_Subject = Annotated[str, typer.Argument(help="The account's id at the provider: its `sub`.")]
_Issuer = Annotated[str, typer.Option(help="The provider's URL. Default: the engine's provider.")]


@app.command()
def identities(
    member: Annotated[str, typer.Argument(help="Only this member's.")] = "",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """List who can sign in by OpenID Connect."""
    list_as_table(
        (address, token, json),
        pb.ListIdentitiesRequest(member=member),
        ["MEMBER", "ISSUER", "SUBJECT"],
        lambda identity: [identity.member, identity.issuer, identity.subject],
    )


@app.command(context_settings=_ANY_SUBJECT)
def link_identity(
    member: str,
    subject: _Subject,
    issuer: _Issuer = "",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Let an account at the OpenID Connect provider sign in as a member."""
    call_and_say(
        (address, token, json),
        pb.LinkIdentityRequest(identity=pb.Identity(member=member, issuer=issuer, subject=subject)),
        lambda linked: f"{subject} at {linked.identity.issuer} now signs in as {member}",
    )


@app.command(context_settings=_ANY_SUBJECT)
def unlink_identity(
    member: str,
    subject: _Subject,
    issuer: _Issuer = "",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Stop an account from signing in as a member, and end its sessions."""
    identity = pb.Identity(member=member, issuer=issuer, subject=subject)
    call_and_say(
        (address, token, json),
        pb.UnlinkIdentityRequest(identity=identity),
        lambda _: f"{subject} no longer signs in as {member}",
    )
