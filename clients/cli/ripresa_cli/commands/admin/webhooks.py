from typing import Annotated, Literal

import typer

from ripresa.names import word
from ripresa.v1 import webhook_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import call_and_say, list_as_table
from ripresa_cli.connection import connect
from ripresa_cli.output import say, say_json

app = typer.Typer()


@app.command()
def webhooks(
    address: settings.Address = "", token: settings.Token = "", json: settings.Json = False
) -> None:
    """List the webhooks."""
    list_as_table(
        (address, token, json),
        pb.ListWebhooksRequest(),
        ["WEBHOOK", "SCHEME", "SECRETS", "URL"],
        lambda each: [each.name, word(each, "scheme"), str(each.secret_count), each.url],
    )


@app.command()
def save_webhook(
    name: str,
    scheme: Annotated[
        Literal["standard", "github", "stripe", "slack", "shopify", "token"],
        typer.Option(help="How the sender signs its deliveries."),
    ],
    secrets: Annotated[
        list[str],
        typer.Option("--secret", metavar="@FILE", help="Give two while the sender changes it."),
    ],
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Create a webhook or replace its secrets, and print its URL, which stays the same."""
    request = pb.SaveWebhookRequest(
        name=name,
        scheme=pb.WebhookScheme.Value(f"WEBHOOK_SCHEME_{scheme.upper()}"),
        secrets=map(arguments.in_place_or_file, secrets),
    )
    with connect(address, token) as client:
        webhook = client.call(request).webhook
    if json:
        return say_json(webhook)
    if webhook.url.startswith("/"):
        hint = (
            "the engine has no RIPRESA_WEBHOOK_URL, so put the console's address before this path"
        )
        say(hint, fg="yellow", err=True)
    return say(webhook.url)


@app.command()
def delete_webhook(
    name: str,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Delete a webhook. One that is saved later under its name gets another URL."""
    call_and_say(
        (address, token, json), pb.DeleteWebhookRequest(name=name), lambda _: f"deleted {name}"
    )


@app.command()
def deliveries(
    webhook: Annotated[str, typer.Argument(metavar="[WEBHOOK]", show_default=False)] = "",
    outcome: Annotated[
        Literal["unmatched", "refused", "unverified"] | None,
        typer.Option(help="Only those with this outcome."),
    ] = None,
    limit: arguments.Limit = 50,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """List the deliveries that were refused or matched nothing, newest first."""
    from ripresa_cli.report import format_time

    def row(each: pb.Delivery) -> list[str]:
        cause = f"{each.message} [{word(each, 'reason')}]" if each.reason else each.message
        what = [each.webhook, word(each, "outcome"), each.event_type, each.event_id]
        return [format_time(each.receive_time), *what, cause]

    request = pb.ListDeliveriesRequest(webhook=webhook)
    if outcome:
        request.outcome = pb.DeliveryOutcome.Value(f"DELIVERY_OUTCOME_{outcome.upper()}")
    columns = ["TIME", "WEBHOOK", "OUTCOME", "TYPE", "ID", "CAUSE"]
    list_as_table((address, token, json), request, columns, row, limit)
