from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ripresa_cli import settings
from ripresa_cli.output import Problem, as_dict, complain, say, say_json

if TYPE_CHECKING:
    from ripresa_cli.flow_file import FlowFile

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Flows in YAML or JSON.")]


def validate(files: Files, json: settings.Json = False) -> None:
    """Report everything that is wrong with flow files. Needs no server."""
    from engine_service.core import graph
    from ripresa_cli.flow_file import FlowFile
    from ripresa_cli.report import say_findings

    reports: list[dict[str, Any]] = []
    for path in files:
        try:
            file = FlowFile(path)
        except Problem as problem:
            complain(str(problem))
            reports.append({"file": str(path), "valid": False, "error": str(problem)})
            continue
        findings = graph.validate(file.graph)
        listed = [{**as_dict(each), "place": file.place_of(each)} for each in findings if json]
        reports.append({"file": str(path), "valid": not findings.errors, "findings": listed})
        if not json:
            say_findings(file, findings)
            if not findings.errors:
                say(f"{path}: ok")
    if json:
        say_json(reports)
    if not all(report["valid"] for report in reports):
        raise typer.Exit(1)


def save(
    files: Files,
    address: settings.Address = "",
    token: settings.Token = "",
    json: settings.Json = False,
) -> None:
    """Save flow files as new versions. If one has errors, none is saved."""
    from ripresa.v1.flow_service_pb2 import SaveFlowRequest
    from ripresa_cli.connection import connect

    checked = read_valid(files)
    for file in checked:
        if not file.graph.name:
            raise Problem(f"{file.path}: a saved flow needs a `name`")
    saved = []
    with connect(address, token) as connection:
        for file in checked:
            flow = connection.flows.SaveFlow(SaveFlowRequest(graph=file.graph)).flow
            saved.append(as_dict(flow))
            if not json:
                say(f"{flow.name} is at version {flow.version}")
    if json:
        say_json(saved)


def read_valid(paths: list[Path]) -> list["FlowFile"]:
    """Checked here as well as by the engine, because only here do findings have line numbers."""
    from engine_service.core import graph
    from ripresa_cli.flow_file import FlowFile
    from ripresa_cli.report import say_findings

    files, errors = [FlowFile(path) for path in paths], 0
    for file in files:
        findings = graph.validate(file.graph)
        say_findings(file, findings, err=True)
        errors += len(findings.errors)
    if errors:
        raise typer.Exit(1)
    return files
