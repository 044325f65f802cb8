"""Steering runs."""

from typing import Annotated

import typer

from ripresa.names import word
from ripresa.text import quote
from ripresa.v1 import run_service_pb2 as pb
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.calls import call_and_say, list_as_table
from ripresa_cli.connection import connect
from ripresa_cli.output import say, say_json


def signal(
    run: arguments.RunName,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    payload: arguments.JsonText = "",
    request_id: arguments.RequestId = "",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Send a run a signal. It is kept until the run takes it."""

    request = pb.SignalRunRequest(
        **arguments.which_run(run),
        name=name,
        payload_json=arguments.json_text(payload),
        request_id=request_id,
    )
    call_and_say(
        (address, token, json), request, lambda response: f"run {response.run_id} has the signal"
    )


def fire(
    event: Annotated[str, typer.Argument(metavar="EVENT")],
    payload: arguments.JsonText = "",
    type: Annotated[str, typer.Option(help="Its event.type. Default: the payload's `type`.")] = "",
    request_id: arguments.RequestId = "",
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Start or signal every flow that listens for an event."""
    from ripresa_cli.report import say_run

    request = pb.FireEventRequest(
        event=event, type=type, payload_json=arguments.json_text(payload), request_id=request_id
    )
    with connect(address, token) as client:
        response = client.call(request)
    if json:
        return say_json(response)
    for run in response.runs:
        say_run(run)
        if run.id in response.key_holder_ids:
            say(f"  nothing was started: this run has the key {quote(run.key)}", fg="yellow")
    for each in response.signals:
        where = f"sent to run {each.run_id}" if each.run_id else "kept, as there is no run yet"
        say(f"signal {each.name} for {each.flow}:{each.key}: {where}")
    for refusal in response.refusals:
        say(f"{refusal.flow} refused it: {refusal.message} [{word(refusal, 'reason')}]", fg="red")
    if not (response.runs or response.signals):
        say("no flow listens for this event, or no `when` picked it")
    return None


def kept_signals(
    flow: Annotated[str, typer.Option(help="Only this flow's.")] = "",
    key: Annotated[str, typer.Option(help="Only those for this key.")] = "",
    limit: arguments.Limit = 50,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """List the signals that came before their run, newest first."""
    from ripresa_cli.report import format_time

    def row(each: pb.KeptSignal) -> list[str]:
        times = map(format_time, (each.receive_time, each.expire_time))
        return [f"{each.flow}:{each.key}", each.name, each.event, *times]

    request = pb.ListKeptSignalsRequest(flow=flow, key=key, page_size=min(limit, 200))
    columns = ("FOR", "SIGNAL", "EVENT", "CAME", "EXPIRES")
    list_as_table((address, token, json), request, columns, row, limit)


def undo(
    run: arguments.RunName,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Run the undos that a failed run holds. It cannot be retried afterwards."""
    from ripresa_cli.report import say_run

    with connect(address, token) as client:
        response = client.call(pb.UndoRunRequest(**arguments.which_run(run)))
    say_json(response) if json else say_run(response.run)


def delete_run(
    run: arguments.RunName,
    skip_undo: Annotated[
        bool, typer.Option("--skip-undo", help="Even if it owes undos, which then never run.")
    ] = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Cancel a run if need be, and remove it."""
    request = pb.DeleteRunRequest(**arguments.which_run(run), skip_undo=skip_undo)
    call_and_say((address, token, json), request, lambda _: f"deleted {run}")
