"""`FlowService`."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from google.protobuf.message import DecodeError

from engine_service.api import requests
from engine_service.api.requests import Paging
from engine_service.core.faults import Fault
from engine_service.core.times import put_time
from engine_service.core.values import FLOW_NAME
from engine_service.runtime.operations import backfill, publishing, schedules
from engine_service.runtime.services import Services
from engine_service.store.flows import Activity, FlowVersion, pick
from engine_service.store.ticks import Tick
from engine_service.store.tokens import Caller
from ripresa.v1 import flow_service_pb2 as pb
from ripresa.v1.graph_pb2 import Graph
from ripresa.v1.reason_pb2 import Reason

# A run's id holds its start time, counted from 1970.
_EARLIEST_TICK = datetime(1971, 1, 1, tzinfo=UTC)
_LATELY = timedelta(days=7)
_SECONDS = re.compile(r"[0-9]{1,11}")


class FlowHandlers:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._flows = services.store.flows

    async def save_flow(self, caller: Caller, request: pb.SaveFlowRequest) -> pb.SaveFlowResponse:
        expected = request.expected_version if request.HasField("expected_version") else None
        layout = request.layout if request.HasField("layout") else None
        saved, findings = await publishing.save(
            self._services, caller, request.graph, expected, layout
        )
        return pb.SaveFlowResponse(flow=_describe(saved), findings=findings)

    async def get_flow(self, caller: Caller, request: pb.GetFlowRequest) -> pb.GetFlowResponse:
        name = requests.flow_name("name", request.name)
        version = pick(
            await self._flows.versions(caller.organisation_id, name), name, request.version
        )
        saved = await self._flows.read(caller.organisation_id, name, version)
        [flow] = await self._with_schedules(caller, [saved])
        read_graph(saved.graph, flow.graph)
        if not request.include_layout:
            return pb.GetFlowResponse(flow=flow)
        layout = await self._services.store.layouts.read(caller.organisation_id, name)
        return pb.GetFlowResponse(flow=flow, layout=layout)

    async def list_flows(
        self, caller: Caller, request: pb.ListFlowsRequest
    ) -> pb.ListFlowsResponse:
        paging = Paging(request, FLOW_NAME)
        found = await self._flows.page(caller.organisation_id, paging.token, paging.count)
        page, token = paging.cut(found, lambda flow: flow.name)
        flows = await self._with_schedules(caller, page)
        if request.with_activity:
            names, since = [flow.name for flow in flows], self._services.clock.now() - _LATELY
            activity = await self._flows.activity(caller.organisation_id, names, since)
            for flow in flows:
                flow.activity.CopyFrom(_describe_activity(activity[flow.name]))
        return pb.ListFlowsResponse(flows=flows, next_page_token=token)

    async def _with_schedules(self, caller: Caller, saved: Sequence[FlowVersion]) -> list[pb.Flow]:
        rows = await self._flows.rows(caller.organisation_id, [each.name for each in saved])
        flows = list(map(_describe, saved))
        for flow in flows:
            row = rows[flow.name]
            flow.paused_by = row.paused_by or ""
            flow.cron, _, flow.time_zone = (row.schedule or "").rpartition(" ")
            if tick := row.next_tick:
                put_time(flow.next_tick_time, tick)
        return flows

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

    async def pause_flow(
        self, caller: Caller, request: pb.PauseFlowRequest
    ) -> pb.PauseFlowResponse:
        await schedules.pause(self._services, caller, requests.flow_name("name", request.name))
        return pb.PauseFlowResponse()

    async def unpause_flow(
        self, caller: Caller, request: pb.UnpauseFlowRequest
    ) -> pb.UnpauseFlowResponse:
        name, response = requests.flow_name("name", request.name), pb.UnpauseFlowResponse()
        if tick := await schedules.unpause(self._services, caller, name):
            put_time(response.next_tick_time, tick)
        return response

    async def backfill_flow(
        self, caller: Caller, request: pb.BackfillFlowRequest
    ) -> pb.BackfillFlowResponse:
        name = requests.flow_name("name", request.name)
        first = requests.moment(request, "from_time")
        last = requests.moment(request, "to_time") or self._services.clock.now()
        if first is None:
            raise requests.missing("from_time")
        if not _EARLIEST_TICK <= first <= last:
            message = "`from_time` must be after 1970, and no later than `to_time`"
            raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)
        done = await backfill.backfill(
            self._services, caller, name, first, last, dry_run=request.dry_run
        )
        return pb.BackfillFlowResponse(ticks=done.ticks, started=done.started)

    async def list_ticks(
        self, caller: Caller, request: pb.ListTicksRequest
    ) -> pb.ListTicksResponse:
        name, paging = requests.flow_name("name", request.name), Paging(request, _SECONDS)
        pick(await self._flows.versions(caller.organisation_id, name), name, 0)
        before = datetime.fromtimestamp(int(paging.token), UTC) if paging.token else None
        ticks = self._services.store.ticks
        found = await ticks.page(caller.organisation_id, name, before, paging.count)
        page, token = paging.cut(found, lambda tick: int(tick.time.timestamp()))
        return pb.ListTicksResponse(ticks=map(_describe_tick, page), next_page_token=token)


def _describe_activity(activity: Activity) -> pb.FlowActivity:
    message = pb.FlowActivity(
        unfinished=activity.unfinished,
        queued=activity.queued,
        failed=activity.failed,
        failed_run_id=activity.failed_run_id or "",
    )
    if activity.failed_at:
        put_time(message.fail_time, activity.failed_at)
    return message


def _describe_tick(tick: Tick) -> pb.Tick:
    message = pb.Tick(
        run_id=tick.run_id or "",
        skipped_for_run_id=tick.skipped_for or "",
        backfilled_by=tick.backfilled_by or "",
    )
    put_time(message.time, tick.time)
    return message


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
