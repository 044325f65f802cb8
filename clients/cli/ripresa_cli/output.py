"""Printing. Whatever came from a user goes through `safe`, so a terminal never obeys it."""

import json
from collections.abc import Sequence
from typing import Any

import typer
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from ripresa.files.mistakes import ReadError
from ripresa.text import safe


class Problem(Exception):
    """Ends the command with this message and exit status 1."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


def say(text: str = "", **style: Any) -> None:
    typer.secho(safe(text), **style)


def say_excerpt(lines: Sequence[str], *, err: bool) -> None:
    for line in lines:
        say(f"    {line}", err=err)


def say_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if not rows:
        return say("none")
    cells = [list(map(safe, row)) for row in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        say("  ".join(map(str.ljust, row, widths)).rstrip(), bold=not number)
    return None


def complain(problem: Exception) -> None:
    label = typer.style("error: ", fg="red", bold=True)
    if isinstance(problem, ReadError):
        for mistake in problem.mistakes:
            typer.echo(label + safe(str(mistake)), err=True)
            say_excerpt(mistake.excerpt, err=True)
    else:
        typer.echo(label + safe(str(problem)), err=True)


def as_dict(message: Message) -> dict[str, Any]:
    return MessageToDict(message, preserving_proto_field_name=True)


def say_json(value: Message | dict[str, Any] | list[Any]) -> None:
    typer.echo(json.dumps(as_dict(value) if isinstance(value, Message) else value))
