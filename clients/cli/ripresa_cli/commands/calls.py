"""The shapes that most commands have: one call and a line, or a list and a table."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from google.protobuf.message import Message

from ripresa_cli.connection import connect
from ripresa_cli.output import as_dict, say, say_json, say_table

# The engine's address, the token, and whether to print JSON.
Options = tuple[str, str, bool]


def change(options: Options, request: Message, tell: Callable[[Any], str]) -> None:

    with connect(*options[:2]) as client:
        response = client.call(request)
    say_json(response) if options[2] else say(tell(response))


def listing(
    options: Options,
    request: Message,
    columns: Sequence[str],
    row: Callable[[Any], Sequence[str]],
    limit: int | None = None,
) -> None:

    with connect(*options[:2]) as client:
        found = list(islice(client.each(request), limit))
    if options[2]:
        say_json([as_dict(each) if isinstance(each, Message) else each for each in found])
    else:
        say_table(columns, list(map(row, found)))
