"""Checking, saving and reading flows, and steering their schedules."""

from datetime import datetime
from typing import Any

from ripresa.findings import Finding
from ripresa.methods import Many, One, Plan
from ripresa.operations.arguments import GraphLike, graph_of, time_range
from ripresa.results import (
    Backfill,
    Flow,
    Tick,
)
from ripresa.v1 import engine_service_pb2 as engine_pb
from ripresa.v1 import flow_service_pb2 as flows_pb


class FlowOperations:
    @One
    def validate(self, graph: GraphLike) -> Plan[list[Finding]]:
        """Everything that saving the graph would find."""
        request = engine_pb.ValidateRequest(graph=graph_of(graph))
        return Plan(request, lambda response: list(map(Finding, response.findings)))

    @One
    def save_flow(self, graph: GraphLike, *, expected_version: int | None = None) -> Plan[Flow]:
        """Saves a graph as its flow's next version, unless it equals the newest."""
        return Plan(
            flows_pb.SaveFlowRequest(graph=graph_of(graph), expected_version=expected_version),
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
        times = time_range(since, until)
        return Plan(flows_pb.BackfillFlowRequest(name=flow, dry_run=dry_run, **times), Backfill)

    @Many
    def ticks(self, flow: str) -> Plan[Tick]:
        """What became of a schedule's ticks, newest first."""
        return Plan(flows_pb.ListTicksRequest(name=flow), Tick)


def _flow(response: Any) -> Flow:
    return Flow(response.flow)
