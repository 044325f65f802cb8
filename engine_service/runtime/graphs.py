"""Compiled graphs, each compiled once."""

import asyncio
from typing import NamedTuple

from async_lru import alru_cache
from google.protobuf.message import DecodeError

from engine_service.core.faults import Fault, quote
from engine_service.core.findings import InvalidGraph
from engine_service.core.graph import Graph, compile_graph
from engine_service.store.flows import Flows
from engine_service.store.records import Origin
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason


class Loaded(NamedTuple):
    graph: Graph
    # Empty for an inline graph, whose author is its run's starter.
    saved_by: str = ""
    saved_via: str = ""


class Graphs:
    def __init__(self, flows: Flows) -> None:
        self._flows = flows
        # This one goes stale. A run's first commit checks it, and `start` then asks again.
        self.versions = alru_cache(maxsize=16_384)(flows.versions)
        self.saved = alru_cache(maxsize=2_048)(self._load)
        self.inline = alru_cache(maxsize=64)(self._compile)

    async def of(self, origin: Origin, inline: bytes | None) -> Loaded:
        if inline is not None:
            return await self.inline(inline)
        return await self.saved(origin.organisation_id, origin.flow, origin.version)

    async def _load(self, organisation_id: int, name: str, version: int) -> Loaded:
        stored = await self._flows.read(organisation_id, name, version)
        try:
            graph = (await self._compile(stored.graph)).graph
        except (DecodeError, InvalidGraph) as error:
            message = f"cannot read version {version} of flow {quote(name)}: {error}"
            raise Fault(Reason.REASON_GRAPH_UNREADABLE, message) from None
        return Loaded(graph, stored.saved_by, stored.saved_via)

    async def _compile(self, data: bytes) -> Loaded:
        # In a thread, so that a graph of 2,000 nodes does not stall the runs.
        return Loaded(await asyncio.to_thread(compile_graph, graph_pb2.Graph.FromString(data)))
