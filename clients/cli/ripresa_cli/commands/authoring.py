"""The commands for writing flows. None needs a server or a database."""

import dataclasses
from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ripresa.files.mistakes import ReadError
from ripresa.names import word
from ripresa_cli import settings
from ripresa_cli.output import Problem, as_dict, complain, say, say_excerpt, say_json

if TYPE_CHECKING:
    from ripresa.files.flow import FlowFile
    from ripresa.v1.graph_pb2 import Finding

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="YAML or JSON.")]


class Form(StrEnum):
    MERMAID = "mermaid"
    SVG = "svg"
    LIST = "list"


def validate(files: Files, json: settings.Json = False) -> None:
    """Report everything that is wrong with flow files, and with the calls among them."""
    from engine_service.core.graph.flow_set import FlowSet
    from ripresa.files.flow import FlowFile

    read, reports = list[FlowFile](), list[dict[str, Any]]()
    for path in files:
        try:
            read.append(FlowFile.read(path))
        except ReadError as problem:
            complain(problem)
            reports.append({"file": str(path), "valid": False, "error": str(problem)})
    for file, findings in zip(read, FlowSet(file.graph for file in read).findings, strict=True):
        path, marks = file.source.path, map(file.mark_of, findings)
        listed = [
            {**as_dict(each), "line": mark.line + 1, "column": mark.column + 1}
            for each, mark in zip(findings, marks, strict=True)
        ]
        reports.append({"file": str(path), "valid": not findings.errors, "findings": listed})
        if not json:
            say_findings(file, findings)
            if not findings.errors:
                say(f"{path}: ok")
    if json:
        say_json(reports)
    if not all(report["valid"] for report in reports):
        raise typer.Exit(1)


def test(
    files: Files,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML too.")] = None,
    pass_limit: settings.PassLimit = 100,
    visit_limit: settings.VisitLimit = 500,
    json: settings.Json = False,
) -> None:
    """Walk flows with mocks and a virtual clock, and compare with what the files expect."""
    from engine_service.core.limits import Limits
    from ripresa_cli import testing
    from ripresa_cli.files.cases import read_suites

    limits = Limits(pass_limit, visit_limit)
    reports = [testing.run_suite(suite, limits) for path in files for suite in read_suites(path)]
    results = [result for report in reports for result in report.results]
    failed = sum(bool(result.differences) for result in results)
    if junit:
        try:
            junit.write_bytes(testing.junit(reports))
        except OSError as error:
            raise Problem(f"{junit}: {error.strerror}") from None
    if json:
        say_json([dataclasses.asdict(report) for report in reports])
    else:
        for report in reports:
            say(report.flow, bold=True)
            for result in report.results:
                if result.differences:
                    say(f"  ✗ {result.name}  ({result.place})", fg="red")
                else:
                    say(f"  ✓ {result.name}")
                for line in result.differences:
                    say(f"      {line}")
            if report.untaken:
                say(f"  no case took: {', '.join(report.untaken)}", fg="yellow")
        say(f"{len(results) - failed} passed, {failed} failed", fg="red" if failed else "green")
    if failed:
        raise typer.Exit(1)


def draw(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    format: Annotated[Form, typer.Option(help="A list indents the loops' bodies.")] = Form.MERMAID,
    json: settings.Json = False,
) -> None:
    """Print a flow as Mermaid, as SVG, or as a list in topological order."""
    from ripresa.drawing import svg, text
    from ripresa.drawing.outline import outline

    boxes = outline(read_valid([file])[0].graph)
    if json:
        return say_json([box._asdict() for box in boxes])
    drawers: dict[Form, Callable[..., Iterable[str]]] = {
        Form.MERMAID: text.as_mermaid,
        Form.SVG: partial(svg.as_svg, with_style=True),
        Form.LIST: text.as_list,
    }
    for line in drawers[format](boxes):
        say(line)
    return None


def read_valid(paths: list[Path]) -> list["FlowFile"]:
    """Checked here as well as by the engine, because only here do findings have line numbers."""
    from engine_service.core.graph.flow_set import FlowSet
    from ripresa.files.flow import FlowFile

    files = [FlowFile.read(path) for path in paths]
    all_findings = FlowSet(file.graph for file in files).findings
    if any(findings.errors for findings in all_findings):
        for file, findings in zip(files, all_findings, strict=True):
            say_findings(file, findings, err=True)
        raise typer.Exit(1)
    return files


def say_findings(file: "FlowFile", findings: "Iterable[Finding]", *, err: bool = False) -> None:
    for finding in sorted(findings, key=lambda each: file.mark_of(each).index):
        colour = "red" if word(finding, "severity") == "error" else "yellow"
        say(file.explain(finding), fg=colour, err=err)
        say_excerpt(file.source.excerpt(file.mark_of(finding)), err=err)
