"""Compiled graphs, each compiled once."""

import asyncio
from operator import itemgetter
from typing import NamedTuple

from async_lru import alru_cache
from cachetools import LRUCache
from google.protobuf.message import DecodeError

from engine_service.core.faults import Fault, quote
from engine_service.core.findings import InvalidGraph
from engine_service.core.graph import Graph, compile_graph
from engine_service.core.limits import MIB
from engine_service.store.flows import Flows
from engine_service.store.records import Origin
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason

# Counted as stored. Compiled, a graph takes some tens of times as much.
_CACHED_BYTES = 6 * MIB
_LEAST_BYTES = 100

# An inline graph's bytes and whether it is stored, or a saved one's organisation, name and version.
_Key = tuple[bytes, bool] | tuple[int, str, int]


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
        # Bounded by size rather than by count, as one graph can be a thousand times another.
        self._compiled: LRUCache[object, tuple[Loaded, int]] = LRUCache(
            _CACHED_BYTES, itemgetter(1)
        )
        # Only so that callers who miss at the same moment share the work.
        self._load_once = alru_cache(maxsize=8)(self._load)

    async def saved(self, organisation_id: int, name: str, version: int) -> Loaded:
        return await self._get((organisation_id, name, version))

    async def of(self, origin: Origin, inline: bytes | None, *, is_stored: bool = True) -> Loaded:
        if inline is None:
            return await self.saved(origin.organisation_id, origin.flow, origin.version)
        return await self._get((inline, is_stored))

    async def _get(self, key: _Key) -> Loaded:
        if (found := self._compiled.get(key)) is None:
            found = self._compiled[key] = await self._load_once(key)
        return found[0]

    async def _load(self, key: _Key) -> tuple[Loaded, int]:
        if len(key) == 2:
            return Loaded(await _compile(*key)), len(key[0]) + _LEAST_BYTES
        stored = await self._flows.read(*key)
        try:
            graph = await _compile(stored.graph, is_stored=True)
        except (DecodeError, InvalidGraph) as error:
            message = f"cannot read version {stored.version} of flow {quote(stored.name)}: {error}"
            raise Fault(Reason.REASON_GRAPH_UNREADABLE, message) from None
        return Loaded(graph, stored.saved_by, stored.saved_via), len(stored.graph) + _LEAST_BYTES


async def _compile(data: bytes, is_stored: bool) -> Graph:
    # In a thread, so that a graph of 2,000 nodes does not stall the runs.
    spec = graph_pb2.Graph.FromString(data)
    return await asyncio.to_thread(compile_graph, spec, is_stored=is_stored)
