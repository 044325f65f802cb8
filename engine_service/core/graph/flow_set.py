"""Graphs that are checked together, with no store: those of a simulation, or the files given."""

from collections.abc import Iterable
from typing import Self

from engine_service.core.findings import InvalidGraph
from engine_service.core.graph.build import examine
from engine_service.core.graph.calls import CALLS_CHECKED, check_input
from engine_service.core.graph.ties import Callee
from ripresa.v1 import graph_pb2


class FlowSet:
    def __init__(self, specs: Iterable[graph_pb2.Graph]) -> None:
        examined = [examine(spec) for spec in specs]
        self.graphs = [graph for graph, _, _ in examined if graph]
        # One list for each graph given.
        self.findings = [findings for _, findings, _ in examined]
        # There are no versions here, so a call to any version means the graph of that name.
        newest = {ties.flow: ties.callees for _, _, ties in examined}
        callees = {callee for each in newest.values() for callee in each} | set(map(Callee, newest))
        self.calls = {callee: newest[callee.flow] for callee in callees if callee.flow in newest}
        named = {graph.name: graph for graph in self.graphs}
        for graph, findings, ties in examined:
            ties.check_calls(self.calls, findings, is_all=False)
            for node, callee in ties.calls[:CALLS_CHECKED]:
                if graph and callee.flow in named:
                    check_input(node, named[callee.flow], findings)

    def runnable(self) -> Self:
        for findings in self.findings:
            if findings.errors:
                raise InvalidGraph(findings)
        return self
