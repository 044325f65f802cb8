"""The options that pick out runs: for a list, or to retry, cancel or move them all."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from ripresa.names import short_names
from ripresa_cli.commands import arguments
from ripresa_cli.output import Problem

if TYPE_CHECKING:
    from ripresa.v1.run_service_pb2 import ListRunsRequest

Flow = Annotated[str, typer.Option(help="Only this flow's.")]
OnVersion = Annotated[
    int, typer.Option(min=0, max=2**31 - 1, metavar="N", help="Only those on this version of it.")
]
Key = Annotated[str, typer.Option(help="Only those with this key.")]
States = Annotated[list[str] | None, typer.Option("--state", help="Such as waiting or failed.")]
Parent = Annotated[str, typer.Option(metavar="RUN", help="Only this run's children.")]
Stuck = Annotated[bool, typer.Option("--stuck", help="In back-off, or a minute overdue.")]


class Filters(NamedTuple):
    flow: str
    on_version: int
    key: str
    states: list[str] | None
    labels: list[str] | None
    parent: str
    since: str
    stuck: bool

    def request(self) -> "ListRunsRequest":
        from ripresa.operations.runs import only_stuck
        from ripresa.v1.run_pb2 import RunState
        from ripresa.v1.run_service_pb2 import ListRunsRequest

        request = ListRunsRequest(
            flow=self.flow,
            version=self.on_version,
            key=self.key,
            labels=arguments.pairs(self.labels),
            parent_run_id=self.parent,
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
