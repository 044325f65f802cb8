"""Starting runs, and looking at them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ripresa.files import SUFFIXES
from ripresa.names import word
from ripresa.text import quote
from ripresa_cli import settings
from ripresa_cli.commands import arguments
from ripresa_cli.commands.authoring import read_valid
from ripresa_cli.commands.calls import as_table, say_list
from ripresa_cli.commands.filters import Filters, with_filters
from ripresa_cli.connection import connect
from ripresa_cli.output import Problem, as_dict, say, say_json

if TYPE_CHECKING:
    from ripresa.v1.engine_service_pb2 import RunResponse
    from ripresa.v1.run_pb2 import Run

EveryStep = Annotated[bool, typer.Option("--all", help="Show every step, however long the run.")]


def run(
    flow: Annotated[str, typer.Argument(metavar="FILE|NAME", help="A flow file or a saved flow.")],
    input: arguments.JsonText = "",
    version: Annotated[int, arguments.version("Default: the newest.")] = 0,
    request_id: arguments.RequestId = "",
    labels: arguments.Labels = None,
    start_time: Annotated[
        str, typer.Option(metavar="TIME", help="RFC 3339, or how long from now.")
    ] = "",
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is stored.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Show each step until it ends.")] = False,
    every_step: EveryStep = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Start a run, and return when it ends or parks. Exit status 1 if it fails or is cancelled."""
    from ripresa.operations.runs import has_started
    from ripresa.v1.engine_service_pb2 import RunRequest
    from ripresa.v1.run_service_pb2 import GetRunRequest, WatchRunRequest
    from ripresa_cli.report import say_run
    from ripresa_cli.watching import follow

    request = RunRequest(
        input_json=arguments.json_text(input),
        version=version,
        request_id=request_id,
        labels=arguments.pairs(labels),
        detach=detach or watch,
    )
    if start_time:
        request.start_time.FromDatetime(arguments.time_of(start_time, +1))
    if flow.lower().endswith(SUFFIXES) or "/" in flow:
        if Path(flow).is_dir():
            raise Problem(f"{flow} is a folder; name one flow file")
        request.graph.CopyFrom(read_valid([Path(flow)])[0].graph)
    else:
        request.flow = flow
    with connect(address, token) as client:
        response = client.call(request)
        response.started = has_started(response, request_id)
        if watch:
            which = WatchRunRequest(run_id=response.run.id)
            response.run.CopyFrom(follow(client, which, every_step=every_step, quiet=json))
        elif not json and any(word(wait, "kind") == "command" for wait in response.run.waits):
            # Only this call says whether an agent is connected.
            response.run.CopyFrom(client.call(GetRunRequest(run_id=response.run.id)).run)
    if json:
        # protobuf would leave out a `started` that is false, which is when it matters.
        say_json({**as_dict(response), "started": response.started})
    else:
        say_run(response.run)
        if not response.started:
            _say_not_started(response, request_id)
    if word(response.run, "state") in ("failed", "cancelled"):
        raise typer.Exit(1)


def _say_not_started(response: "RunResponse", request_id: str) -> None:
    causes = [
        *([f"has the key {quote(response.run.key)}"] if response.run.key else []),
        *(["was started under this request id"] if request_id else []),
    ]
    say(f"  nothing was started: this is an earlier run, which {' or '.join(causes)}", fg="yellow")


def show(
    run: arguments.RunName,
    every_step: EveryStep = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Show a run, all that it waits for, and its steps as a timeline."""
    from ripresa.v1.approval_service_pb2 import GetApprovalRequest
    from ripresa.v1.run_service_pb2 import GetRunRequest
    from ripresa_cli.report import say_approval, say_run
    from ripresa_cli.timeline import read_excerpt, say_timeline

    with connect(address, token) as client:
        found = client.call(GetRunRequest(**arguments.which_run(run))).run
        if every_step or json:
            steps = [step.proto for step in client.steps(found.id)]
        else:
            steps = read_excerpt(client, found.id)
        if json:
            return say_json({"run": as_dict(found), "steps": list(map(as_dict, steps))})
        say_run(found, every_wait=True)
        say()
        say_timeline(steps, found.start_time)
        asked = [wait.approval_id for wait in found.waits or [found.waiting] if wait.approval_id]
        if asked:
            say()
        if len(asked) == 1:
            say_approval(client.call(GetApprovalRequest(approval_id=asked[0])).approval)
        elif asked:
            say(f"to read its {len(asked):,} approvals: ripresa approvals --run {found.id}")
    return None


def watch(
    run: arguments.RunName,
    every_step: EveryStep = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Show a run's steps as they happen, until it ends. Exit status 1 if it did not succeed."""
    from ripresa.v1.run_service_pb2 import WatchRunRequest
    from ripresa_cli.report import say_run
    from ripresa_cli.watching import follow

    request = WatchRunRequest(**arguments.which_run(run))
    with connect(address, token) as client:
        ended = follow(client, request, every_step=every_step, quiet=json)
    say_json({"run": as_dict(ended)}) if json else say_run(ended)
    if word(ended, "state") != "succeeded":
        raise typer.Exit(1)


@with_filters
def runs(
    wanted: Filters,
    limit: arguments.Limit = 50,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """List runs, newest first."""
    from ripresa.text import clip
    from ripresa_cli.report import explain, flow_label, format_time, state_label

    def row(each: "Run") -> list[str]:
        why = clip(explain(each), 100)
        return [each.id, flow_label(each), state_label(each), format_time(each.start_time), why]

    table = as_table(("RUN", "FLOW", "STATE", "START", "WHY"), row)
    with connect(address, token) as client:
        request = wanted.request(client)
        request.page_size = min(limit, 200)
        say_list(client, request, table, limit, json=json)
