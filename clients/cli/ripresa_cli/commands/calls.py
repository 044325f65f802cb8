"""The shapes that most commands have: one call and a line, or a list and a table."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from ripresa_cli.connection import connect
from ripresa_cli.output import as_dict, say, say_json, say_table

if TYPE_CHECKING:
    from ripresa import Client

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
        say_list(client, request, as_table(columns, row), limit, json=json)


def as_table(
    columns: Sequence[str], row: Callable[[Any], Sequence[str]]
) -> Callable[[list[Any]], None]:
    return lambda found: say_table(columns, list(map(row, found)))


def say_list(
    client: "Client",
    request: Message,
    say_all: Callable[[list[Any]], None],
    limit: int | None,
    *,
    json: bool,
) -> None:
    found = list(islice(listed := client.each(request), limit))
    if json:
        return say_json([as_dict(each) if isinstance(each, Message) else each for each in found])
    say_all(found)
    if next(listed, None) is not None:
        say(f"there are more than these {len(found):,}; raise --limit to list them", err=True)
    return None
