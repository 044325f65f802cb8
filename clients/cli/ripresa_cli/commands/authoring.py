"""The commands for writing flows. None needs a server or a database."""

import dataclasses
from collections.abc import Callable, Iterable
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ripresa_cli import settings
from ripresa_cli.output import Problem, say, say_json

if TYPE_CHECKING:
    from ripresa.files.flow import FlowFile
    from ripresa_cli.files.flows import Checked

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="YAML or JSON, or folders.")]


class Form(StrEnum):
    MERMAID = "mermaid"
    SVG = "svg"
    LIST = "list"


def validate(files: Files, json: settings.Json = False) -> None:
    """Report everything that is wrong with flow files, and with the calls among them."""
    from ripresa_cli.files.flows import check, check_names

    check_names(checked := check(files), for_saving=False)
    if json:
        say_json([each.as_json() for each in checked])
    else:
        for each in checked:
            each.say_problems(err=False)
            if each.is_valid:
                say(f"{each.path}: ok")
    if not all(each.is_valid for each in checked):
        raise typer.Exit(1)


def test(
    files: Files,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML too.")] = None,
    pass_limit: settings.PassLimit = 100,
    visit_limit: settings.VisitLimit = 500,
    pass_cap: settings.PassCap = 1_000_000,
    visit_cap: settings.VisitCap = 1_000_000,
    wait_cap_days: settings.WaitCapDays = 400,
    json: settings.Json = False,
) -> None:
    """Walk flows with mocks and a virtual clock, and compare with what the files expect."""
    from engine_service.core.limits import Limits
    from ripresa_cli import testing
    from ripresa_cli.files.cases import read_suites
    from ripresa_cli.files.flows import files_in

    if not (suites := [suite for path in files_in(files) for suite in read_suites(path)]):
        raise Problem("no tests were given: a file of tests has `flows` and `cases`")
    limits = Limits(
        pass_limit,
        visit_limit,
        pass_cap=pass_cap,
        visit_cap=visit_cap,
        wait_cap=timedelta(days=wait_cap_days),
    )
    reports = [testing.run_suite(suite, limits) for suite in suites]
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
    files: Files,
    format: Annotated[Form, typer.Option(help="A list indents the loops' bodies.")] = Form.MERMAID,
    json: settings.Json = False,
) -> None:
    """Print flows as Mermaid, as SVG, or as a list in topological order."""
    from ripresa.drawing import svg, text
    from ripresa.drawing.outline import outline

    graphs = [file.graph for file in read_valid(files)]
    if len(graphs) > 1 and (json or format == Form.SVG):
        raise Problem(f"SVG and JSON hold one flow, and {len(graphs)} were given")
    if json:
        return say_json([box._asdict() for box in outline(graphs[0])])
    drawers: dict[Form, Callable[..., Iterable[str]]] = {
        Form.MERMAID: text.as_mermaid,
        Form.SVG: svg.as_svg,
        Form.LIST: text.as_list,
    }
    for number, graph in enumerate(graphs):
        if number:
            say()
        if len(graphs) > 1:
            say(f"%% {graph.name}" if format == Form.MERMAID else graph.name, bold=True)
        for line in drawers[format](outline(graph)):
            say(line)
    return None


def read_valid(paths: list[Path]) -> list["FlowFile"]:
    """Checked here as well as by the engine, because only here do findings have line numbers."""
    from ripresa_cli.files.flows import check

    stop_if_invalid(checked := check(paths))
    return [each.file for each in checked if each.file]


def stop_if_invalid(checked: list["Checked"], outcome: str = "") -> None:
    if not all(each.is_valid for each in checked):
        for each in checked:
            each.say_problems(err=True)
        raise Problem(outcome) if outcome else typer.Exit(1)
