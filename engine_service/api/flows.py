"""`FlowService`."""

from google.protobuf.message import DecodeError

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core.faults import Fault
from engine_service.core.times import put_time
from engine_service.core.values import FLOW_NAME
from engine_service.runtime.operations import publishing
from engine_service.runtime.services import Services
from engine_service.store.flows import FlowVersion, pick
from engine_service.store.tokens import Caller
from ripresa.v1 import flow_service_pb2 as pb
from ripresa.v1.graph_pb2 import Graph
from ripresa.v1.reason_pb2 import Reason


class FlowHandlers:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._flows = services.store.flows

    async def save_flow(self, caller: Caller, request: pb.SaveFlowRequest) -> pb.SaveFlowResponse:
        expected = request.expected_version if request.HasField("expected_version") else None
        saved, findings = await publishing.save(self._services, caller, request.graph, expected)
        return pb.SaveFlowResponse(flow=_describe(saved), findings=findings)

    async def get_flow(self, caller: Caller, request: pb.GetFlowRequest) -> pb.GetFlowResponse:
        name = requests.flow_name("name", request.name)
        version = pick(
            await self._flows.versions(caller.organisation_id, name), name, request.version
        )
        saved = await self._flows.read(caller.organisation_id, name, version)
        flow = _describe(saved)
        read_graph(saved.graph, flow.graph)
        return pb.GetFlowResponse(flow=flow)

    async def list_flows(
        self, caller: Caller, request: pb.ListFlowsRequest
    ) -> pb.ListFlowsResponse:
        paging = Paging(request, FLOW_NAME)
        found = await self._flows.page(caller.organisation_id, paging.token, paging.count)
        page, token = paging.cut(found, lambda flow: flow.name)
        return pb.ListFlowsResponse(flows=map(_describe, page), next_page_token=token)

    async def list_flow_versions(
        self, caller: Caller, request: pb.ListFlowVersionsRequest
    ) -> pb.ListFlowVersionsResponse:
        name, paging = requests.flow_name("name", request.name), Paging(request, requests.NUMBER)
        versions = await self._flows.versions(caller.organisation_id, name)
        rest = range(versions.start, int(paging.token or pick(versions, name, 0) + 1))
        found = await self._flows.page_of_versions(caller.organisation_id, name, rest, paging.count)
        page, token = paging.cut(found if versions else [], lambda flow: flow.version)
        return pb.ListFlowVersionsResponse(flows=map(_describe, page), next_page_token=token)

    async def delete_flow(
        self, caller: Caller, request: pb.DeleteFlowRequest
    ) -> pb.DeleteFlowResponse:
        name = requests.flow_name("name", request.name)
        await publishing.delete(self._services, caller, name, request.expected_version or None)
        return pb.DeleteFlowResponse()


def _describe(saved: FlowVersion) -> pb.Flow:
    flow = pb.Flow(
        name=saved.name, version=saved.version, saved_by=saved.saved_by, saved_via=saved.saved_via
    )
    put_time(flow.save_time, saved.saved_at)
    return flow


def read_graph(data: bytes, into: Graph) -> None:
    try:
        into.ParseFromString(data)
    except DecodeError:
        raise Fault(Reason.REASON_GRAPH_UNREADABLE, "the stored graph is damaged") from None
