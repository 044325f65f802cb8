"""Commands for flows that have a `cron`."""

from typing import Annotated

import typer

from ripresa.v1 import flow_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import call_and_say, list_as_table

_TIME = "RFC 3339, or how long ago: 2d."


def pause(
    flow: str,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Stop a flow's schedule. Runs that have begun go on."""
    call_and_say((address, token, json), pb.PauseFlowRequest(name=flow), lambda _: f"paused {flow}")


def unpause(
    flow: str,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Let a flow's schedule go on from its next tick."""
    from ripresa_cli.report import format_time

    def describe(response: pb.UnpauseFlowResponse) -> str:
        if response.HasField("next_tick_time"):
            return f"{flow} next runs at {format_time(response.next_tick_time)}"
        return f"{flow} is not paused, and has no schedule"

    call_and_say((address, token, json), pb.UnpauseFlowRequest(name=flow), describe)


def backfill(
    flow: str,
    first: Annotated[str, typer.Option("--from", metavar="TIME", help=_TIME)],
    last: Annotated[
        str | None,
        typer.Option(
            "--to",
            metavar="TIME",
            callback=arguments.not_empty,
            help="Likewise, and included. Default: now.",
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the ticks.")] = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Run each past tick that has had no run, oldest first. It is safe to repeat."""
    request = pb.BackfillFlowRequest(name=flow, dry_run=dry_run)
    request.from_time.FromDatetime(arguments.time_of(first, -1))
    if last:
        request.to_time.FromDatetime(arguments.time_of(last, -1))

    def describe(response: pb.BackfillFlowResponse) -> str:
        verb, others = "would start" if dry_run else "started", response.ticks - response.started
        rest = f"; the other {others:,} had a run already" if others else ""
        return f"{verb} {response.started:,} of {response.ticks:,} ticks{rest}"

    call_and_say((address, token, json), request, describe)


def ticks(
    flow: str,
    limit: arguments.Limit = 20,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """List what became of a schedule's ticks, newest first."""
    from ripresa_cli.report import format_time

    def row(tick: pb.Tick) -> list[str]:
        note = tick.backfilled_by and f"backfilled by {tick.backfilled_by}"
        if not tick.run_id:
            note = f"run {tick.skipped_for_run_id} had not ended"
        return [format_time(tick.time), tick.run_id or "skipped", note]

    request = pb.ListTicksRequest(name=flow, page_size=limit)
    list_as_table((address, token, json), request, ("TICK", "RUN", "NOTE"), row, limit)
