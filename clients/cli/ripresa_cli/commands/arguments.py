"""Arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ripresa.files.text import read_text
from ripresa.text import quote
from ripresa_cli.files import inputs
from ripresa_cli.output import Problem

if TYPE_CHECKING:
    from datetime import datetime

    from ripresa import Client

RunName = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or FLOW:KEY.")]
JsonText = Annotated[str, typer.Option(help="JSON, or @FILE for a file of JSON or YAML.")]
RequestId = Annotated[str, typer.Option(help="Makes the command safe to repeat.")]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="NAME=VALUE", help="Once for each label.")
]
Limit = Annotated[int, typer.Option(min=1, max=1_000_000, help="The most to list.")]
Since = Annotated[str, typer.Option(metavar="TIME", help="RFC 3339, or how long ago: 2d.")]


def version(help: str) -> Any:
    """An option that names a version of a flow. Its default, 0, names none."""
    return typer.Option(min=0, max=2**31 - 1, metavar="N", show_default=False, help=help)


def which_run(name: str) -> dict[str, Any]:
    """The fields of a request that name the run."""
    flow, colon, key = name.partition(":")
    return {"flow": flow, "key": key} if colon else {"run_id": name}


def id_of_run(client: "Client", name: str) -> str:
    """For a request that takes no flow and key."""
    from ripresa.v1.run_service_pb2 import GetRunRequest

    run_id: str = client.call(GetRunRequest(**which_run(name))).run.id
    return run_id


def pairs(given: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        if not equals:
            raise Problem("write each pair as NAME=VALUE")
        if found.setdefault(name, value) != value:
            raise Problem(f"{quote(name)} is given twice, and can have only one value")
    return found


def not_empty(given: str | None) -> str | None:
    """For an option whose default does something else, which an unset "$VARIABLE" must not pick."""
    if given == "":
        raise typer.BadParameter("it is empty")
    return given


def json_text(argument: str) -> str:
    """The argument, or for `@FILE` that file's value."""
    return inputs.read_json(Path(argument[1:])) if argument.startswith("@") else argument


def in_place_or_file(argument: str) -> str:
    """The argument, or for `@FILE` that file's text."""
    if (name := argument.removeprefix("@")) == argument:
        return argument
    text = read_text(Path(name), inputs.LARGEST)
    if not text.strip():
        raise Problem(f"{name}: empty")
    # As a file opened for text would give it: a header's value must not end in a carriage return.
    return text.replace("\r\n", "\n").replace("\r", "\n")


def time_of(text: str, direction: int) -> "datetime":
    """A time, or a duration that is counted back (-1) or on (+1) from now."""
    from datetime import UTC, datetime

    from engine_service.core.times import read_duration, read_time

    if ":" in text or "-" in text[1:]:
        return read_time(text)
    try:
        return datetime.now(UTC) + direction * read_duration(text)
    except OverflowError:
        raise Problem(f"{text} is too far off") from None
