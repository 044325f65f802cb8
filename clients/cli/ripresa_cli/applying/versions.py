"""An organisation's flows as they are saved, and as they will be once the files are."""

import graphlib
from collections.abc import Iterable, Mapping
from contextlib import suppress

from engine_service.core.graph.ties import Callee
from engine_service.core.values import FLOW_NAME
from ripresa import Client, NotFound
from ripresa.v1.flow_service_pb2 import Flow
from ripresa.v1.graph_pb2 import Graph


class FlowVersions:
    """Asks the engine once for each version, so that every decision sees the same flows."""

    def __init__(self, client: Client, files: Mapping[str, Graph]) -> None:
        self.client = client
        self.files = files
        self._saved: dict[Callee, Flow | None] = {}

    def saved(self, name: str, version: int = 0) -> Flow | None:
        if (which := Callee(name, version)) not in self._saved:
            self._saved[which] = None
            with suppress(NotFound):
                self._saved[which] = self.client.get_flow(name, version=version).proto
        return self._saved[which]

    def graph(self, callee: Callee) -> Graph | None:
        """What a call will reach once the files are saved."""
        file = self.files.get(callee.flow)
        if file and not callee.version:
            return file
        if flow := self.saved(*callee):
            return flow.graph
        newest = self.saved(callee.flow)
        return file if callee.version == (newest.version if newest else 0) + 1 else None

    def calls_from(self, starts: Iterable[Callee]) -> dict[Callee, list[Callee]]:
        """For each flow that these reach, themselves included, the flows that it calls."""
        calls, queue = dict[Callee, list[Callee]](), list(starts)
        for callee in queue:
            if callee not in calls and (graph := self.graph(callee)):
                subflows = (node.subflow for node in graph.nodes if node.HasField("subflow"))
                named = (Callee(each.flow, each.version) for each in subflows)
                calls[callee] = [c for c in dict.fromkeys(named) if FLOW_NAME.fullmatch(c.flow)]
                queue += calls[callee]
        return calls

    def callees_first(self, names: list[str]) -> list[str]:
        calls, wanted = self.calls_from(map(Callee, names)), set(names)
        try:
            order = list(graphlib.TopologicalSorter(calls).static_order())
        except graphlib.CycleError:
            return names  # Validation refuses a cycle, so these flows are about to be deleted.
        # A call to an old version needs nothing saved before it.
        newest = (c.flow for c in order if self.graph(c) is self.graph(Callee(c.flow)))
        return [name for name in dict.fromkeys(newest) if name in wanted]
