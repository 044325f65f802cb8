"""Starting runs, reading them, and sending them signals and events."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from ripresa.errors import NotFound
from ripresa.files import SUFFIXES
from ripresa.methods import Many, One, Plan
from ripresa.names import long_name
from ripresa.operations.arguments import (
    GraphLike,
    RunLike,
    graph_of,
    id_of,
    json_text,
    label_texts,
    request_id_text,
    run_fields,
    time_range,
)
from ripresa.results import (
    Change,
    Fired,
    KeptSignal,
    Run,
    State,
    Step,
)
from ripresa.text import quote
from ripresa.v1 import engine_service_pb2 as engine_pb
from ripresa.v1 import run_service_pb2 as runs_pb
from ripresa.v1.run_pb2 import RunState


class RunOperations:
    @One
    def run(
        self,
        flow: GraphLike,
        input: Any = None,
        *,
        version: int = 0,
        request_id: str | UUID = "",
        labels: Mapping[str, Any] | None = None,
        start_time: datetime | None = None,
        detach: bool = False,
        timeout: float | None = None,
    ) -> Plan[Run]:
        """Starts a saved flow or an inline graph, and returns the run when it ends or parks.

        Text is always a saved flow's name, so that no name from outside can have a file read.
        """
        request = engine_pb.RunRequest(
            input_json=json_text(input, "input"),
            version=version,
            request_id=request_id_text(request_id),
            labels=label_texts(labels),
            detach=detach,
        )
        if isinstance(flow, str):
            if "/" in flow and flow.endswith(SUFFIXES):
                message = f"no flow is named {quote(flow)}; to run a file, give it as a `Path`"
                raise NotFound(message, "flow_not_found")
            request.flow = flow
        else:
            request.graph.CopyFrom(graph_of(flow))
        if start_time:
            request.start_time.FromDatetime(start_time.astimezone())
        return Plan(request, lambda reply: Run(reply.run, has_started(reply, request_id)), timeout)

    @One
    def get_run(self, run: RunLike) -> Plan[Run]:
        """The run as it stands, with its input."""
        return Plan(runs_pb.GetRunRequest(**run_fields(run)), run_in)

    @One
    def wait(self, run: RunLike, *, timeout: float | None = None) -> Plan[Run]:
        """The run, once it has ended."""
        return Plan(runs_pb.WaitRunRequest(**run_fields(run)), run_in, timeout)

    @Many
    def watch(self, run: RunLike) -> Plan[Change]:
        """Each change to the run and its steps, until it has ended."""
        return Plan(runs_pb.WatchRunRequest(**run_fields(run)), Change)

    @Many
    def steps(self, run: RunLike, *, start: int = 0, only_open: bool = False) -> Plan[Step]:
        """The run's steps, in order of entry, from position `start`. -10 gives the last ten."""
        request = runs_pb.ListStepsRequest(
            **run_fields(run), start_position=start, only_open=only_open
        )
        return Plan(request, Step)

    @Many
    def runs(
        self,
        *,
        flow: str = "",
        version: int = 0,
        key: str = "",
        states: Iterable[State] = (),
        labels: Mapping[str, Any] | None = None,
        parent: Run | str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        overdue_by: timedelta | None = None,
        min_attempts: int = 0,
    ) -> Plan[Run]:
        """Runs, newest first and without their outputs."""
        fields: dict[str, Any] = {
            "states": [long_name(RunState.DESCRIPTOR, state) for state in states],
            "overdue_by": overdue_by,
            **time_range(since, until),
        }
        request = runs_pb.ListRunsRequest(
            flow=flow,
            version=version,
            key=key,
            labels=label_texts(labels),
            parent_run_id=id_of(parent),
            min_attempts=min_attempts,
            **fields,
        )
        return Plan(request, Run)

    @One
    def signal(
        self, run: RunLike, name: str, payload: Any = None, *, request_id: str | UUID = ""
    ) -> Plan[str]:
        """Gives a run a signal, and returns the run's id."""
        request = runs_pb.SignalRunRequest(
            **run_fields(run),
            name=name,
            payload_json=json_text(payload, "payload"),
            request_id=request_id_text(request_id),
        )
        return Plan(request, lambda response: response.run_id)

    @One
    def fire(
        self, event: str, payload: Any = None, *, type: str = "", request_id: str | UUID = ""
    ) -> Plan[Fired]:
        """Starts or signals the flows that listen for an event. `type` is its `event.type`."""
        request = runs_pb.FireEventRequest(
            event=event,
            type=type,
            payload_json=json_text(payload, "payload"),
            request_id=request_id_text(request_id),
        )
        return Plan(request, Fired)

    @Many
    def kept_signals(self, *, flow: str = "", key: str = "") -> Plan[KeptSignal]:
        """The signals that events have made and that no run has collected yet, newest first."""
        return Plan(runs_pb.ListKeptSignalsRequest(flow=flow, key=key), KeptSignal)


def has_started(response: engine_pb.RunResponse, given_request_id: object) -> bool:
    """Whether this call started the run, counting a first try whose answer was lost.

    If the caller gave no request id, the client made a new one, so no other call can have used it.
    """
    return response.started or (response.started_earlier and given_request_id in ("", None))


def only_stuck(request: runs_pb.ListRunsRequest) -> None:
    """Narrows a list to the runs that are in back-off, or a minute overdue."""
    request.min_attempts, request.overdue_by.seconds = 1, 60


def run_in(response: Any) -> Run:
    return Run(response.run)
