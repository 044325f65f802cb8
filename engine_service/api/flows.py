"""`FlowService`."""

import asyncio

from google.protobuf.message import DecodeError

from engine_service.api import requests
from engine_service.core.faults import Fault
from engine_service.core.findings import InvalidGraph
from engine_service.core.graph import validate
from engine_service.runtime.services import Services
from engine_service.store.access import Caller
from engine_service.store.flows import FlowVersion
from ripresa.v1 import flow_service_pb2 as pb
from ripresa.v1.reason_pb2 import Reason


class FlowHandlers:
    def __init__(self, services: Services) -> None:
        self._flows = services.store.flows
        self._graphs = services.graphs

    async def save_flow(self, caller: Caller, request: pb.SaveFlowRequest) -> pb.SaveFlowResponse:
        name, organisation_id = request.graph.name, caller.organisation_id
        findings = await asyncio.to_thread(validate, request.graph)
        if not name:
            findings.error(Reason.REASON_FIELD_MISSING, "", "name", "a saved flow needs a name")
        if findings.errors:
            raise InvalidGraph(findings)
        graph = request.graph.SerializeToString(deterministic=True)
        expected = request.expected_version if request.HasField("expected_version") else None
        version = await self._flows.save(organisation_id, name, graph, caller.name, expected)
        if version is None:
            newest = await self._flows.newest(organisation_id, name)
            message = f"the newest version of `{name}` is {newest}, not {expected}"
            raise Fault(Reason.REASON_VERSION_CONFLICT, message, version=str(newest))
        self._graphs.newest.cache_invalidate(organisation_id, name)
        saved = await self._graphs.read(organisation_id, name, version)
        return pb.SaveFlowResponse(flow=_describe(saved), findings=findings)

    async def get_flow(self, caller: Caller, request: pb.GetFlowRequest) -> pb.GetFlowResponse:
        name = requests.flow_name("name", request.name)
        version = request.version or await self._flows.newest(caller.organisation_id, name)
        saved = await self._graphs.read(caller.organisation_id, name, version)
        flow = _describe(saved)
        try:
            flow.graph.ParseFromString(saved.graph)
        except DecodeError:
            raise Fault(Reason.REASON_GRAPH_UNREADABLE, "the stored graph is damaged") from None
        return pb.GetFlowResponse(flow=flow)


def _describe(saved: FlowVersion) -> pb.Flow:
    flow = pb.Flow(name=saved.name, version=saved.version, saved_by=saved.saved_by)
    flow.save_time.FromDatetime(saved.saved_at)
    return flow
