from pathlib import Path
from typing import Annotated

import typer

from ripresa_cli import settings
from ripresa_cli.commands.flows import read_valid
from ripresa_cli.output import Problem, as_dict, say, say_json

_FILE_SUFFIXES = (".yaml", ".yml", ".json")
_LARGEST_INPUT = 1 << 20


def run(
    flow: Annotated[str, typer.Argument(metavar="FILE|NAME", help="A flow file or a saved flow.")],
    input: Annotated[str, typer.Option(help="JSON, or @FILE to read it from a file.")] = "",
    version: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Default: the newest.")] = 0,
    request_id: Annotated[str, typer.Option(help="The same id gives the same run.")] = "",
    label: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is stored.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when it has ended.")] = False,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Start a run, and return when it ends or parks. Exit status 1 if it failed."""
    from ripresa.v1.engine_service_pb2 import RunRequest
    from ripresa.v1.run_service_pb2 import WaitRunRequest
    from ripresa_cli.connection import connect
    from ripresa_cli.report import say_run

    request = RunRequest(
        input_json=json_argument(input), version=version, request_id=request_id, detach=detach
    )
    for pair in label or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise Problem(f"write a label as NAME=VALUE, not `{pair}`")
        request.labels[name] = value
    if flow.lower().endswith(_FILE_SUFFIXES) or "/" in flow:
        request.graph.CopyFrom(read_valid([Path(flow)])[0].graph)
    else:
        request.flow = flow
    with connect(address, token) as connection:
        response = connection.engine.Run(request)
        if wait:
            response.run.CopyFrom(
                connection.runs.WaitRun(WaitRunRequest(run_id=response.run.id)).run
            )
    if json:
        say_json(response)
    else:
        say_run(response.run)
    if response.run.HasField("failure"):
        raise typer.Exit(1)


def show(
    run_id: Annotated[str, typer.Argument(metavar="RUN")],
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Show a run, why it waits, and its steps."""
    from ripresa.v1.approval_service_pb2 import GetApprovalRequest
    from ripresa.v1.run_service_pb2 import GetRunRequest
    from ripresa_cli.connection import connect
    from ripresa_cli.report import say_run, say_steps

    with connect(address, token) as connection:
        run = connection.runs.GetRun(GetRunRequest(run_id=run_id)).run
        steps = connection.steps(run_id)
        if json:
            return say_json({"run": as_dict(run), "steps": [as_dict(step) for step in steps]})
        say_run(run)
        if id := run.waiting.approval_id:
            approval = connection.approvals.GetApproval(GetApprovalRequest(approval_id=id)).approval
            say(f"  it asks: {'. '.join(filter(None, [approval.title, approval.description]))}")
    say()
    return say_steps(steps)


def json_argument(argument: str) -> str:
    """JSON given in place or as `@FILE`. It stays text, so no digit is lost on the way."""
    if not argument.startswith("@"):
        return argument
    try:
        with Path(argument[1:]).open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_INPUT + 1)
    except OSError as error:
        raise Problem(f"{argument[1:]}: {error.strerror}") from None
    except UnicodeError:
        raise Problem(f"{argument[1:]}: not UTF-8 text") from None
    if not text.strip() or len(text) > _LARGEST_INPUT:
        raise Problem(
            f"{argument[1:]}: " + ("over the limit of 1 MiB" if text.strip() else "empty")
        )
    return text
