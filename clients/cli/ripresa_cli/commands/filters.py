"""The options that pick out runs: for a list, or to retry, cancel or move them all."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from ripresa.names import short_names
from ripresa_cli.commands import arguments
from ripresa_cli.output import Problem

if TYPE_CHECKING:
    from ripresa import Client
    from ripresa.v1.run_service_pb2 import ListRunsRequest


class Filters(NamedTuple):
    flow: Annotated[str, typer.Option(help="Only this flow's.")] = ""
    on_version: Annotated[int, arguments.version("Only those on this version of it.")] = 0
    key: Annotated[str, typer.Option(help="Only those with this key.")] = ""
    states: Annotated[
        list[str] | None,
        typer.Option("--state", metavar="STATE", help="Such as waiting or failed."),
    ] = None
    labels: arguments.Labels = None
    parent: Annotated[str, typer.Option(metavar="RUN", help="Only this run's children.")] = ""
    since: arguments.Since = ""
    stuck: Annotated[bool, typer.Option("--stuck", help="In back-off, or a minute overdue.")] = (
        False
    )

    def request(self, client: "Client") -> "ListRunsRequest":
        from ripresa.operations.runs import only_stuck
        from ripresa.v1.run_pb2 import RunState
        from ripresa.v1.run_service_pb2 import ListRunsRequest

        # An id is not looked up, as the children of a deleted run can still be listed.
        parent_id = arguments.id_of_run(client, self.parent) if ":" in self.parent else self.parent
        request = ListRunsRequest(
            flow=self.flow,
            version=self.on_version,
            key=self.key,
            labels=arguments.pairs(self.labels),
            parent_run_id=parent_id,
        )
        known = short_names(RunState.DESCRIPTOR)[1]
        for state in self.states or ():
            if state.lower() not in known:
                raise Problem(f"no state `{state}`; there are: {', '.join(known)}")
            request.states.append(RunState.ValueType(known[state.lower()]))
        if self.since:
            request.from_time.FromDatetime(arguments.time_of(self.since, -1))
        if self.stuck:
            only_stuck(request)
        return request


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each field of `Filters`, in place of its parameter `wanted`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        wanted = Filters(*map(given.pop, Filters._fields))
        command(wanted=wanted, **given)

    options = inspect.signature(Filters).parameters.values()
    parameters = [
        each.replace(kind=each.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for each in (options if own.name == "wanted" else [own])
    ]
    # Typer reads both.
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
