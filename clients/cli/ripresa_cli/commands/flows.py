from typing import Annotated

import typer

from ripresa_cli import settings
from ripresa_cli.commands.authoring import Files, stop_if_invalid
from ripresa_cli.commands.calls import call_and_say, list_as_table
from ripresa_cli.connection import connect
from ripresa_cli.output import as_dict, say, say_json


def save(
    files: Files,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Save flow files as new versions. If one has errors, none is saved."""
    from ripresa_cli.applying.review import review
    from ripresa_cli.files.flows import check, check_names

    check_names(checked := check(files))
    stop_if_invalid(checked, "nothing was saved")
    with connect(address, token) as client:
        versions, saved = review(client, checked), {}
        stop_if_invalid(checked, "nothing was saved")
        for each in checked:
            each.say_problems(err=True)
        for name in versions.callees_first(list(versions.files)):
            saved[name] = client.save_flow(versions.files[name]).proto
            if not json:
                say(f"{name} is at version {saved[name].version}")
    if json:
        say_json([as_dict(saved[name]) for name in versions.files])


def flows(
    activity: Annotated[
        bool,
        typer.Option("--activity", help="Count unfinished, queued and last week's failed runs."),
    ] = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """List the saved flows."""
    from ripresa.v1.flow_service_pb2 import Flow, ListFlowsRequest
    from ripresa_cli.report import format_time

    def row(flow: Flow) -> list[str]:
        tick = format_time(flow.next_tick_time) if flow.HasField("next_tick_time") else ""
        schedule = f"paused by {flow.paused_by}" if flow.paused_by else tick
        cells = [flow.name, str(flow.version), flow.saved_by, format_time(flow.save_time), schedule]
        counts = (flow.activity.unfinished, flow.activity.queued, flow.activity.failed)
        # The engine stops counting at 1,000.
        return cells + [f"{count:,}" + "+" * (count >= 1_000) for count in counts if activity]

    list_as_table(
        (address, token, json),
        ListFlowsRequest(page_size=200, with_activity=activity),
        (
            "FLOW",
            "VERSION",
            "SAVED BY",
            "SAVED",
            "NEXT TICK",
            *("UNFINISHED", "QUEUED", "FAILED") * activity,
        ),
        row,
    )


def delete_flow(
    name: str,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Delete a flow and its schedule. Runs that have begun finish."""
    from ripresa.v1.flow_service_pb2 import DeleteFlowRequest

    call_and_say((address, token, json), DeleteFlowRequest(name=name), lambda _: f"deleted {name}")
