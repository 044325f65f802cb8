"""The shapes that most commands have: one call and a line, or a list and a table."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from google.protobuf.message import Message

from ripresa_cli.connection import connect
from ripresa_cli.output import as_dict, say, say_json, say_table

# The engine's address, the token, and whether to print JSON.
Options = tuple[str, str, bool]


def call_and_say(options: Options, request: Message, describe: Callable[[Any], str]) -> None:
    address, token, json = options
    with connect(address, token) as client:
        response = client.call(request)
    say_json(response) if json else say(describe(response))


def list_as_table(
    options: Options,
    request: Message,
    columns: Sequence[str],
    row: Callable[[Any], Sequence[str]],
    limit: int | None = None,
) -> None:
    address, token, json = options
    with connect(address, token) as client:
        found = list(islice(client.each(request), limit))
    if json:
        say_json([as_dict(each) if isinstance(each, Message) else each for each in found])
    else:
        say_table(columns, list(map(row, found)))
