"""The clients' methods, each written once: it builds a request, and says how to read the reply."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from os import PathLike
from typing import (
    Any,
    NamedTuple,
)
from uuid import UUID

from google.protobuf.message import Message

from ripresa.bulk import Bulk, OnResult, Result, Runs, result_of_move
from ripresa.errors import NotFound
from ripresa.files import SUFFIXES
from ripresa.findings import Finding
from ripresa.methods import All, Many, One, Plan
from ripresa.names import long_name
from ripresa.payloads import to_json, to_text
from ripresa.results import (
    Approval,
    Backfill,
    Change,
    Fired,
    Flow,
    Outcome,
    Run,
    State,
    Step,
    Tick,
    Waiting,
)
from ripresa.text import quote
from ripresa.v1 import approval_service_pb2 as approvals_pb
from ripresa.v1 import engine_service_pb2 as engine_pb
from ripresa.v1 import flow_service_pb2 as flows_pb
from ripresa.v1 import run_service_pb2 as runs_pb
from ripresa.v1.graph_pb2 import Graph
from ripresa.v1.run_pb2 import RunState


class Key(NamedTuple):
    """Names a run by its flow and its key."""

    flow: str
    key: str | int | UUID


# A run, its key, or its id.
RunLike = Run | Key | str
# An approval, a wait for it, a run that waits for no other, or its id.
ApprovalLike = Approval | Waiting | Run | str
# A graph, a dict in the shape of a flow file, or the path of one.
GraphLike = Graph | Mapping[str, Any] | PathLike[str] | str


class Operations:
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
            input_json=_json(input, "input"),
            version=version,
            request_id=_request_id(request_id),
            labels=_labels(labels),
            detach=detach,
        )
        if isinstance(flow, str):
            if "/" in flow and flow.endswith(SUFFIXES):
                message = f"no flow is named {quote(flow)}; to run a file, give it as a `Path`"
                raise NotFound(message, "flow_not_found")
            request.flow = flow
        else:
            request.graph.CopyFrom(_graph(flow))
        if start_time:
            request.start_time.FromDatetime(start_time.astimezone())
        return Plan(request, lambda reply: Run(reply.run, has_started(reply, request_id)), timeout)

    @One
    def get_run(self, run: RunLike) -> Plan[Run]:
        """The run as it stands, with its input."""
        return Plan(runs_pb.GetRunRequest(**_run_fields(run)), _run)

    @One
    def wait(self, run: RunLike, *, timeout: float | None = None) -> Plan[Run]:
        """The run, once it has ended."""
        return Plan(runs_pb.WaitRunRequest(**_run_fields(run)), _run, timeout)

    @Many
    def watch(self, run: RunLike) -> Plan[Change]:
        """Each change to the run and its steps, until it has ended."""
        return Plan(runs_pb.WatchRunRequest(**_run_fields(run)), Change)

    @Many
    def steps(self, run: RunLike, *, start: int = 0, only_open: bool = False) -> Plan[Step]:
        """The run's steps, in order of entry, from position `start`. -10 gives the last ten."""
        request = runs_pb.ListStepsRequest(
            **_run_fields(run), start_position=start, only_open=only_open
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
            **_time_range(since, until),
        }
        request = runs_pb.ListRunsRequest(
            flow=flow,
            version=version,
            key=key,
            labels=_labels(labels),
            parent_run_id=_id(parent),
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
            **_run_fields(run),
            name=name,
            payload_json=_json(payload, "payload"),
            request_id=_request_id(request_id),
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
            payload_json=_json(payload, "payload"),
            request_id=_request_id(request_id),
        )
        return Plan(request, Fired)

    @One
    def cancel(self, run: RunLike, *, skip_undo: bool = False) -> Plan[Run]:
        """Stops a run and its descendants, and has their undos run unless `skip_undo`."""
        return Plan(runs_pb.CancelRunRequest(**_run_fields(run), skip_undo=skip_undo), _run)

    @One
    def retry(
        self, run: RunLike, *, skip_with: Any = None, fresh_key: bool = False, version: int = 0
    ) -> Plan[Run]:
        """Continues a failed run at the node that failed or, given its output, past it.

        `fresh_key` gives an effect that may have happened a new idempotency key. With `version`,
        the run is moved first.
        """
        request = runs_pb.RetryRunRequest(
            **_run_fields(run),
            skip_with_output_json=_json(skip_with, "skip_with"),
            fresh_key=fresh_key,
            version=version,
        )
        return Plan(request, _run)

    @One
    def move(
        self, run: RunLike, version: int = 0, *, dry_run: bool = False, fresh_key: bool = False
    ) -> Plan[Result]:
        """Puts a parked or failed run on another version of its flow, by default the newest.

        If a finding is an error this raises `Conflict`, which a dry run has as its `error` instead.
        """
        request = runs_pb.MoveRunRequest(
            **_run_fields(run), version=version, dry_run=dry_run, fresh_key=fresh_key
        )

        def read(response: runs_pb.MoveRunResponse) -> Result:
            if (result := result_of_move(response)).error and not dry_run:
                raise result.error
            return result

        return Plan(request, read)

    @All
    def cancel_all(
        self,
        runs: Runs,
        *,
        skip_undo: bool = False,
        rate: float | None = None,
        on_result: OnResult | None = None,
    ) -> Bulk:
        """`cancel` for each, at most `rate` a second. One that is refused stops no other."""
        request = runs_pb.CancelRunRequest(skip_undo=skip_undo)
        return Bulk(runs, "cancel_run", request, rate, on_result)

    @All
    def retry_all(
        self,
        runs: Runs,
        *,
        fresh_key: bool = False,
        version: int = 0,
        rate: float | None = None,
        on_result: OnResult | None = None,
    ) -> Bulk:
        """`retry` for each, at most `rate` a second. One that is refused stops no other."""
        request = runs_pb.RetryRunRequest(fresh_key=fresh_key, version=version)
        return Bulk(runs, "retry_run", request, rate, on_result)

    @All
    def move_all(
        self,
        runs: Runs,
        version: int = 0,
        *,
        dry_run: bool = False,
        fresh_key: bool = False,
        rate: float | None = None,
        on_result: OnResult | None = None,
    ) -> Bulk:
        """`move` for each, at most `rate` a second. One that is refused stops no other."""
        request = runs_pb.MoveRunRequest(version=version, dry_run=dry_run, fresh_key=fresh_key)
        return Bulk(runs, "move_run", request, rate, on_result)

    @One
    def undo(self, run: RunLike) -> Plan[Run]:
        """Begins the undos that a failed run holds. `wait` gives the run once they are over."""
        return Plan(runs_pb.UndoRunRequest(**_run_fields(run)), _run)

    @One
    def delete_run(self, run: RunLike, *, skip_undo: bool = False) -> Plan[None]:
        """Cancels a run if need be, and removes it. If it owes undos, only with `skip_undo`."""
        request = runs_pb.DeleteRunRequest(**_run_fields(run), skip_undo=skip_undo)
        return Plan(request, lambda _: None)

    @One
    def approve(
        self, approval: ApprovalLike, *, comment: str = "", form: Any = None
    ) -> Plan[Approval]:
        """Says yes to an approval, or to the one that a run was seen to wait for."""
        return _decide(approval, approvals_pb.DECISION_APPROVE, comment, form)

    @One
    def reject(
        self, approval: ApprovalLike, *, comment: str = "", form: Any = None
    ) -> Plan[Approval]:
        """Says no to an approval, or to the one that a run was seen to wait for."""
        return _decide(approval, approvals_pb.DECISION_REJECT, comment, form)

    @One
    def get_approval(self, approval: ApprovalLike) -> Plan[Approval]:
        """The approval as it stands."""
        return Plan(approvals_pb.GetApprovalRequest(approval_id=_approval_id(approval)), _approval)

    @Many
    def approvals(
        self,
        *,
        decidable: bool = False,
        decided_by: str = "",
        outcomes: Iterable[Outcome] = (),
        run: Run | str = "",
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Plan[Approval]:
        """Approvals, newest first. With `decidable`, those that the caller can decide now."""
        names = [long_name(approvals_pb.ApprovalOutcome.DESCRIPTOR, each) for each in outcomes]
        fields: dict[str, Any] = {"outcomes": names, **_time_range(since, until)}
        request = approvals_pb.ListApprovalsRequest(
            decidable=decidable, decided_by=decided_by, run_id=_id(run), **fields
        )
        return Plan(request, Approval)

    @One
    def validate(self, graph: GraphLike) -> Plan[list[Finding]]:
        """Everything that saving the graph would find."""
        request = engine_pb.ValidateRequest(graph=_graph(graph))
        return Plan(request, lambda response: list(map(Finding, response.findings)))

    @One
    def save_flow(self, graph: GraphLike, *, expected_version: int | None = None) -> Plan[Flow]:
        """Saves a graph as its flow's next version, unless it equals the newest."""
        return Plan(
            flows_pb.SaveFlowRequest(graph=_graph(graph), expected_version=expected_version),
            _flow,
        )

    @One
    def get_flow(self, name: str, *, version: int = 0) -> Plan[Flow]:
        """A version of a flow, by default the newest, with its graph."""
        return Plan(flows_pb.GetFlowRequest(name=name, version=version), _flow)

    @Many
    def flows(self) -> Plan[Flow]:
        """The newest version of each flow, by name."""
        return Plan(flows_pb.ListFlowsRequest(), Flow)

    @One
    def delete_flow(self, name: str, *, expected_version: int = 0) -> Plan[None]:
        """Deletes a flow. Runs that have begun finish."""
        request = flows_pb.DeleteFlowRequest(name=name, expected_version=expected_version)
        return Plan(request, lambda _: None)

    @One
    def pause(self, flow: str) -> Plan[None]:
        """Stops a flow's schedule. Runs that have begun go on."""
        return Plan(flows_pb.PauseFlowRequest(name=flow), lambda _: None)

    @One
    def unpause(self, flow: str) -> Plan[None]:
        """Lets a flow's schedule go on from its next tick."""
        return Plan(flows_pb.UnpauseFlowRequest(name=flow), lambda _: None)

    @One
    def backfill(
        self, flow: str, since: datetime, until: datetime | None = None, *, dry_run: bool = False
    ) -> Plan[Backfill]:
        """Runs each past tick that has had no run, oldest first. Both ends are included."""
        times = _time_range(since, until)
        return Plan(flows_pb.BackfillFlowRequest(name=flow, dry_run=dry_run, **times), Backfill)

    @Many
    def ticks(self, flow: str) -> Plan[Tick]:
        """What became of a schedule's ticks, newest first."""
        return Plan(flows_pb.ListTicksRequest(name=flow), Tick)

    @One
    def call(self, request: Message, *, timeout: float | None = None) -> Plan[Any]:
        """Any RPC that has one reply, by its request from `ripresa.v1`."""
        return Plan(_copy(request), lambda response: response, timeout)

    @Many
    def each(self, request: Message) -> Plan[Any]:
        """Any list, item by item, or any stream, message by message."""
        return Plan(_copy(request), lambda item: item)


def has_started(response: engine_pb.RunResponse, given_request_id: object) -> bool:
    """Whether this call started the run, counting a first try whose answer was lost.

    If the caller gave no request id, the client made a new one, so no other call can have used it.
    """
    return response.started or (response.started_earlier and not given_request_id)


def only_stuck(request: runs_pb.ListRunsRequest) -> None:
    """Narrows a list to the runs that are in back-off, or a minute overdue."""
    request.min_attempts, request.overdue_by.seconds = 1, 60


def _decide(
    approval: ApprovalLike,
    decision: approvals_pb.Decision.ValueType,
    comment: str,
    form: Any,
) -> Plan[Approval]:
    request = approvals_pb.DecideRequest(
        approval_id=_approval_id(approval),
        decision=decision,
        comment=comment,
        form_json=_json(form, "form"),
    )
    return Plan(request, _approval)


def _run_fields(run: RunLike) -> dict[str, Any]:
    if isinstance(run, Key):
        return {"flow": run.flow, "key": to_text(run.key, "the key")}
    return {"run_id": _id(run)}


def _id(thing: Run | Approval | str) -> str:
    return thing if isinstance(thing, str) else thing.id


def _approval_id(thing: ApprovalLike) -> str:
    if isinstance(thing, Waiting):
        return thing.approval_id
    if not isinstance(thing, Run):
        return _id(thing)
    run = thing.proto
    ids = [wait.approval_id for wait in run.waits or [run.waiting] if wait.approval_id]
    if len(ids) > 1:
        raise ValueError(f"run {run.id} waits for {len(ids)} approvals; give one of its `waits`")
    return str(ids[0]) if ids else ""


def _time_range(since: datetime | None, until: datetime | None) -> dict[str, Any]:
    return {"from_time": since and since.astimezone(), "to_time": until and until.astimezone()}


def _json(value: Any, name: str) -> str:
    return "" if value is None else to_json(value, name)


def _request_id(id: str | UUID | None) -> str:
    return "" if id is None else to_text(id, "request_id")


def _labels(labels: Mapping[str, Any] | None) -> dict[str, str] | None:
    return {name: to_text(labels[name], f"labels.{name}") for name in labels} if labels else None


def _graph(graph: GraphLike) -> Graph:
    if isinstance(graph, Graph):
        return graph
    from ripresa.files.flow import load_flow  # Most programs never need YAML.

    return load_flow(graph)


def _copy(request: Message) -> Message:
    """Sending sets the request id and the page token, which the caller must not see."""
    copy = type(request)()
    copy.CopyFrom(request)
    return copy


def _run(response: Any) -> Run:
    return Run(response.run)


def _approval(response: Any) -> Approval:
    return Approval(response.approval)


def _flow(response: Any) -> Flow:
    return Flow(response.flow)
