"""`EngineService`."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from itertools import islice

from engine_service.api import requests
from engine_service.api.access import authorise
from engine_service.api.approvals import ApprovalHandlers
from engine_service.api.batch import Batches
from engine_service.api.gathering import Gathering
from engine_service.api.runs import RunHandlers
from engine_service.api.shares import Shares
from engine_service.api.webhooks import WebhookHandlers
from engine_service.capacity.slices import compute
from engine_service.core import limits
from engine_service.core.expressions.calls import SPECIAL_FILTERS
from engine_service.core.expressions.filters import FILTERS
from engine_service.core.faults import Fault, quote
from engine_service.core.graph.drafts import Draft
from engine_service.core.graph.flow_set import FlowSet
from engine_service.core.pacing import pace
from engine_service.core.recording import Recording
from engine_service.core.simulation import START, Simulation
from engine_service.core.values import Json
from engine_service.messages.runs import describe_run
from engine_service.messages.steps import describe_step
from engine_service.runtime.operations import control
from engine_service.runtime.operations.publishing import review
from engine_service.runtime.operations.resume import resume
from engine_service.runtime.operations.start import NewRun, start
from engine_service.runtime.services import Services
from engine_service.store.tokens import Caller
from ripresa.v1 import engine_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

_MOST_RUNS = 1_000
_MOST_GRAPHS = 20
_MOST_NAMES = 5_000
_LARGEST_SIMULATION = 3 * limits.MIB


class EngineHandlers:
    def __init__(self, services: Services) -> None:
        self._services = services
        runs, approvals = RunHandlers(services), ApprovalHandlers(services)
        batches = Batches(
            Shares(services.admission.memory),
            services.metrics,
            run=self.run,
            decide=approvals.decide,
            deliver=WebhookHandlers(services).deliver,
            wait_run=runs.wait_run,
            signal_run=runs.signal_run,
            retry_run=runs.retry_run,
            cancel_run=runs.cancel_run,
            move_run=runs.move_run,
        )
        self.batch, self.batch_stream = batches.whole, batches.streamed

    async def run(self, caller: Caller, request: pb.RunRequest) -> pb.RunResponse:
        if request.HasField("graph"):
            authorise(caller, "Run.graph")
            if request.version:
                raise Fault(Reason.REASON_FIELD_INVALID, "an inline graph has no `version`")
            flow, graph = request.graph.name, request.graph.SerializeToString(deterministic=True)
        else:
            flow, graph = requests.flow_name("flow", request.flow), None
        new_run = NewRun(
            caller,
            flow,
            *await requests.input(request.input, request.input_json),
            requests.request_id(request.request_id),
            request.version,
            graph,
            requests.labels(request.labels) if request.labels else {},
            self._not_before(request) if request.HasField("start_time") else None,
        )
        record, started, earlier = await start(self._services, new_run, detach=request.detach)
        return pb.RunResponse(run=describe_run(record), started=started, started_earlier=earlier)

    async def resume(
        self, caller: Caller, request: pb.ResumeRequest
    ) -> AsyncIterator[pb.ResumeResponse]:
        async def resume_one(run_id: str) -> pb.ResumeResult:
            if not requests.UUID.fullmatch(run_id):
                return pb.ResumeResult(run_id=run_id, outcome=pb.RESUME_OUTCOME_NOT_FOUND)
            return await resume(self._services, run_id, caller.scope, request.epochs.get(run_id))

        walks = [self._services.walks.spawn(resume_one(id)) for id in _run_ids(request.run_ids)]
        async for results in Gathering(walks):
            yield pb.ResumeResponse(results=results)

    async def validate(self, caller: Caller, request: pb.ValidateRequest) -> pb.ValidateResponse:
        _, findings, _ = await review(self._services, caller.organisation_id, request.graph)
        response = pb.ValidateResponse(findings=findings)
        is_too_large = any(each.reason == Reason.REASON_GRAPH_TOO_LARGE for each in findings)
        if (request.HasField("names_at") or request.HasField("new_wire")) and not is_too_large:
            async with self._services.admission.checking(caller.organisation_id, [request.graph]):
                await compute(_answer_editor, request, response)
        return response

    async def simulate(self, caller: Caller, request: pb.SimulateRequest) -> pb.SimulateResponse:
        async with self._services.admission.checking(caller.organisation_id, request.graphs):
            input, _ = await requests.input(request.input, request.input_json)
            return await compute(_simulate, request, input, self._services.limits, caller.language)

    async def abandon(self, caller: Caller, request: pb.AbandonRequest) -> pb.AbandonResponse:
        run_ids = filter(requests.UUID.fullmatch, _run_ids(request.run_ids))
        return pb.AbandonResponse(
            run_ids=[
                id for id in run_ids if await control.abandon(self._services, id, caller.scope)
            ]
        )

    def _not_before(self, request: pb.RunRequest) -> datetime | None:
        time, now = requests.moment(request, "start_time"), self._services.clock.now()
        if time and time - now > limits.WAIT:
            raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, "start_time is more than 30 days ahead")
        return time if time and time > now else None


def _answer_editor(request: pb.ValidateRequest, response: pb.ValidateResponse) -> None:
    draft, place, wire = Draft(request.graph), request.names_at, request.new_wire
    if request.HasField("names_at"):
        names = (name for name in draft.names_at(place.node_id, place.field) if len(name) <= 200)
        response.names.extend(islice(names, _MOST_NAMES))
        response.filters.extend(sorted([*FILTERS, *SPECIAL_FILTERS]))
    if request.HasField("new_wire"):
        response.refused_targets.update(draft.refused_targets(wire.source, wire.port or "ok"))


def _simulate(
    request: pb.SimulateRequest, input: Json, bounds: limits.Limits, language: str
) -> pb.SimulateResponse:
    if not requests.in_range("the number of graphs", len(request.graphs), _MOST_GRAPHS):
        raise requests.missing("graphs")
    simulation = Simulation(
        FlowSet(request.graphs).runnable(),
        {name: mocks.visits for name, mocks in request.mocks.items()},
        bounds,
        requests.moment(request, "start_time") or START,
        recording=Recording(request.recorded_nodes),
        cancel_at=request.cancel_at,
        labels=requests.labels(request.labels),
    )
    if request.cancel_at and request.cancel_at not in simulation.flows.graphs[0].nodes:
        message = f"cancel_at: the first graph has no node {quote(request.cancel_at)}"
        raise Fault(Reason.REASON_FIELD_INVALID, message)
    run, steps = simulation.run(input)
    response = pb.SimulateResponse(run=run, requests=simulation.recording.requests)
    size = response.ByteSize()
    for step in steps:
        pace()
        response.steps.append(described := describe_step(step, language, run_has_ended=True))
        size += described.ByteSize()
        limits.check_size("the simulation's result", size, _LARGEST_SIMULATION)
    return response


def _run_ids(run_ids: Sequence[str]) -> list[str]:
    requests.in_range("the number of run_ids", len(run_ids), _MOST_RUNS)
    return list(dict.fromkeys(run_id.lower() for run_id in run_ids))
