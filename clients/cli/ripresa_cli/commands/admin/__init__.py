"""`ripresa admin`."""

import typer

from ripresa_cli.commands.admin import (
    connections,
    groups,
    identities,
    installation,
    members,
    tokens,
    webhooks,
)

app = typer.Typer(
    help="Organisations, members, groups, tokens, connections, webhooks and the audit log.",
    no_args_is_help=True,
)
for module in (installation, members, groups, identities, tokens, connections, webhooks):
    app.add_typer(module.app)
