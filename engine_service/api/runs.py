"""`RunService`."""

from engine_service.api import requests
from engine_service.api.access import authorise
from engine_service.core.faults import Fault
from engine_service.core.steps import Step
from engine_service.runtime.services import Services
from engine_service.runtime.watchers import ENDED
from engine_service.store.access import Caller
from engine_service.store.runs import no_run
from ripresa.v1 import run_pb2
from ripresa.v1 import run_service_pb2 as pb
from ripresa.v1.graph_pb2 import LogLevel
from ripresa.v1.reason_pb2 import Reason

_USUAL_PAGE = 500
_LARGEST_PAGE = 1_000


class RunHandlers:
    def __init__(self, services: Services) -> None:
        self._store = services.store
        self._watchers = services.watchers

    async def get_run(self, caller: Caller, request: pb.GetRunRequest) -> pb.GetRunResponse:
        if request.include_continuation:
            authorise(caller, "GetRun.include_continuation")
        run = await self._store.runs.find(
            requests.identifier("run_id", request.run_id, no_run),
            caller.organisation_id,
            with_input=True,
            with_continuation=request.include_continuation,
        )
        if run is None:
            raise no_run(request.run_id)
        return pb.GetRunResponse(run=run)

    async def wait_run(self, caller: Caller, request: pb.WaitRunRequest) -> pb.WaitRunResponse:
        run_id = requests.identifier("run_id", request.run_id, no_run)
        run = await self._watchers.until(ENDED, run_id, caller.organisation_id)
        return pb.WaitRunResponse(run=run)

    async def list_steps(
        self, caller: Caller, request: pb.ListStepsRequest
    ) -> pb.ListStepsResponse:
        run_id = requests.identifier("run_id", request.run_id, no_run)
        token = request.page_token or "0"
        if not (token.isascii() and token.isdigit() and len(token) < 10):
            raise Fault(Reason.REASON_FIELD_INVALID, "`page_token` is not one that ListSteps gave")
        size = min(requests.in_range("page_size", request.page_size, 2**31), _LARGEST_PAGE)
        steps, more = await self._store.steps.page(
            run_id, caller.organisation_id, int(token), size or _USUAL_PAGE
        )
        return pb.ListStepsResponse(
            steps=map(_describe, steps), next_page_token=str(steps[-1].position + 1) if more else ""
        )


def _describe(step: Step) -> run_pb2.Step:
    message = run_pb2.Step(
        node_id=step.node_id,
        kind=step.kind,
        port=step.port,
        reason=Reason.ValueType(step.reason),
        message=step.message,
        output_json=step.output.decode(),
        durable=step.durable,
        level=LogLevel.ValueType(step.level),
    )
    message.start_time.FromDatetime(step.start)
    if step.end:
        message.elapsed.FromTimedelta(step.end - step.start)
    return message
