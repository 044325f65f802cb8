"""Compiled graphs, each compiled once."""

import asyncio

from async_lru import alru_cache
from google.protobuf.message import DecodeError

from engine_service.core.faults import Fault, quote
from engine_service.core.findings import InvalidGraph
from engine_service.core.graph import Graph, compile_graph
from engine_service.store.flows import Flows, FlowVersion
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason


class Graphs:
    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        # This one goes stale. A run's first commit checks it, and `start` then asks again.
        self.newest = alru_cache(maxsize=16_384)(flows.newest)
        self._saved = alru_cache(maxsize=2_048)(self._load)
        self._inline = alru_cache(maxsize=64)(self._compile)

    async def get(
        self, organisation_id: int, name: str, version: int, inline: bytes | None
    ) -> Graph:
        if inline is not None:
            return await self._inline(inline)
        return await self._saved(organisation_id, name, version)

    async def read(self, organisation_id: int, name: str, version: int) -> FlowVersion:
        found = await self._flows.read(organisation_id, name, version)
        if found is None:
            raise no_flow(name, version)
        return found

    async def _load(self, organisation_id: int, name: str, version: int) -> Graph:
        stored = await self.read(organisation_id, name, version)
        try:
            return await self._compile(stored.graph)
        except (DecodeError, InvalidGraph) as error:
            message = f"cannot read version {version} of flow {quote(name)}: {error}"
            raise Fault(Reason.REASON_GRAPH_UNREADABLE, message) from None

    async def _compile(self, data: bytes) -> Graph:
        # In a thread, so that a graph of 2,000 nodes does not stall the runs.
        return await asyncio.to_thread(compile_graph, graph_pb2.Graph.FromString(data))


def no_flow(name: str, version: int = 0) -> Fault:
    which = f"version {version} of " if version else ""
    return Fault(Reason.REASON_FLOW_NOT_FOUND, f"no {which}flow {quote(name)}")
