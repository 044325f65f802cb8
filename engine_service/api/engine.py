"""`EngineService`."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from engine_service.api import requests
from engine_service.api.access import authorise
from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.graph import validate
from engine_service.core.values import Json, encode, from_struct, read_payload
from engine_service.runtime.resume import resume
from engine_service.runtime.services import Services
from engine_service.runtime.start import Order, start
from engine_service.store.access import Caller
from ripresa.v1 import engine_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason

_MOST_RUNS = 1_000
_MOST_LABELS = 32


class EngineHandlers:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def run(self, caller: Caller, request: pb.RunRequest) -> pb.RunResponse:
        if request.HasField("graph"):
            authorise(caller, "Run.graph")
            if request.version:
                raise Fault(Reason.REASON_FIELD_INVALID, "an inline graph has no `version`")
            flow, graph = request.graph.name, request.graph.SerializeToString(deterministic=True)
        else:
            flow, graph = requests.flow_name("flow", request.flow), None
        order = Order(
            caller.organisation_id,
            caller.name,
            flow,
            request.version,
            graph,
            *_input(request),
            requests.short_text("request_id", request.request_id) or None,
            _labels(request),
        )
        run, started = await start(self._services, order, detach=request.detach)
        return pb.RunResponse(run=run, started=started)

    async def resume(
        self, caller: Caller, request: pb.ResumeRequest
    ) -> AsyncIterator[pb.ResumeResponse]:
        run_ids = _run_ids(request.run_ids)
        finished: asyncio.Queue[pb.ResumeResult] = asyncio.Queue()

        async def resume_one(run_id: str) -> None:
            result = pb.ResumeResult(run_id=run_id, outcome=pb.RESUME_OUTCOME_NOT_FOUND)
            if requests.UUID.fullmatch(run_id):
                epoch = request.epochs.get(run_id)
                result = await resume(self._services, run_id, caller.scope, epoch)
            finished.put_nowait(result)

        for run_id in run_ids:
            self._services.walks.spawn(resume_one(run_id))
        left = len(run_ids)
        while left:
            results = [await finished.get()]
            results += [finished.get_nowait() for _ in range(finished.qsize())]
            left -= len(results)
            yield pb.ResumeResponse(results=results)

    async def validate(self, caller: Caller, request: pb.ValidateRequest) -> pb.ValidateResponse:
        return pb.ValidateResponse(findings=await asyncio.to_thread(validate, request.graph))

    async def abandon(self, caller: Caller, request: pb.AbandonRequest) -> pb.AbandonResponse:
        run_ids = list(filter(requests.UUID.fullmatch, _run_ids(request.run_ids)))
        abandoned = await self._services.store.waits.abandon(run_ids, caller.scope)
        return pb.AbandonResponse(run_ids=abandoned)


def _input(request: pb.RunRequest) -> tuple[Json, bytes]:
    text = request.input_json.encode() or b"{}"
    if request.HasField("input"):
        # Checked first, so that refusing a huge Struct does not take converting it.
        if (size := request.input.ByteSize()) > 6 * limits.PAYLOAD_BYTES:
            limits.check_size("the input", size, limits.PAYLOAD_BYTES)
        text = encode(from_struct(request.input, "input", "send it in `input_json` instead"))
    return read_payload("the input", text), text


def _labels(request: pb.RunRequest) -> dict[str, str]:
    requests.in_range("the number of labels", len(request.labels), _MOST_LABELS)
    return {
        requests.short_text("a label's name", name): requests.short_text("a label's value", value)
        for name, value in request.labels.items()
    }


def _run_ids(run_ids: Sequence[str]) -> list[str]:
    requests.in_range("the number of run_ids", len(run_ids), _MOST_RUNS)
    return list(dict.fromkeys(run_id.lower() for run_id in run_ids))
