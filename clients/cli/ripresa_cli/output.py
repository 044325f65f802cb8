"""Printing. Whatever came from a user goes through `safe`, so a terminal never obeys it."""

import json
import re
from typing import Any

import typer
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Problem(Exception):
    """Ends the command with this message and exit status 1."""


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", r"\u007f"), text)


def say(text: str = "", **style: Any) -> None:
    typer.secho(safe(text), **style)


def complain(text: str) -> None:
    typer.echo(typer.style("error: ", fg="red", bold=True) + safe(text), err=True)


def as_dict(message: Message) -> dict[str, Any]:
    return MessageToDict(message, preserving_proto_field_name=True)


def say_json(value: Message | dict[str, Any] | list[Any]) -> None:
    typer.echo(json.dumps(as_dict(value) if isinstance(value, Message) else value))


def word(message: Message, field: str) -> str:
    """An enum field as flows spell it: `waiting` for `RUN_STATE_WAITING`."""
    enum = message.DESCRIPTOR.fields_by_name[field].enum_type
    assert enum
    number = getattr(message, field)
    value = enum.values_by_number.get(number)
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    return value.name.removeprefix(prefix).lower() if value else str(number)
