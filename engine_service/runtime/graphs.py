"""Compiled graphs, each compiled once."""

import asyncio
import contextlib
import weakref
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

from async_lru import alru_cache
from cachetools import LRUCache
from google.protobuf.message import DecodeError

from engine_service.capacity.memory import SMALL_BYTES, Account, Memory, make_room
from engine_service.capacity.slices import compute
from engine_service.core.faults import Fault, quote
from engine_service.core.findings import InvalidGraph
from engine_service.core.graph import Graph, compile_graph
from engine_service.core.graph.size import compiled_size
from engine_service.store.flows import Flows
from engine_service.store.records import Origin
from ripresa.v1 import graph_pb2
from ripresa.v1.reason_pb2 import Reason

# The part of the engine's memory for data that may keep graphs which no run is using.
_CACHED_PART = 0.15

# For a saved graph: organisation, name and version. For an inline one: organisation, its bytes, and
# whether a run of it is stored already.
_Key = tuple[int, str, int] | tuple[int, bytes, bool]


@dataclass(frozen=True)
class LoadedFlow:
    graph: Graph
    # Empty for an inline graph, whose author is its run's starter.
    saved_by: str = ""
    saved_via: str = ""
    stored_bytes: int = 0
    footprint: int = 0


class Graphs:
    def __init__(self, flows: Flows, memory: Memory) -> None:
        self._flows, self._memory = flows, memory
        # This cache can be stale. A run's first commit is refused if it was, and `start` then
        # clears the entry and tries again.
        self.versions = alru_cache(maxsize=16_384)(flows.versions)
        # Bounded by size rather than by count, as one graph can be a thousand times another.
        self._recent = LRUCache[_Key, LoadedFlow](
            memory.room.free * _CACHED_PART, attrgetter("footprint")
        )
        self._in_memory = weakref.WeakValueDictionary[_Key, LoadedFlow]()
        # So that callers who miss at the same moment share the work.
        self._loading: dict[_Key, asyncio.Task[LoadedFlow]] = {}
        self._large_loads = weakref.WeakValueDictionary[int, asyncio.Lock]()

    async def saved(self, organisation_id: int, name: str, version: int) -> LoadedFlow:
        return await self._get((organisation_id, name, version))

    async def of(
        self, origin: Origin, inline: bytes | None, *, is_stored: bool = True
    ) -> LoadedFlow:
        if inline is None:
            return await self.saved(origin.organisation_id, origin.flow, origin.version)
        return await self._get((origin.organisation_id, inline, is_stored))

    async def _get(self, key: _Key) -> LoadedFlow:
        if found := self._recent.get(key) or self._in_memory.get(key):
            return found
        if key not in self._loading:
            self._loading[key] = asyncio.create_task(self._load(key))
            self._loading[key].add_done_callback(lambda _: self._loading.pop(key))
        return await asyncio.shield(self._loading[key])

    async def _load(self, key: _Key) -> LoadedFlow:
        organisation_id, source, version = key
        with Account(self._memory, organisation_id, key, 0) as account:
            # Loading must not wait for a run to free memory, as that run may need this graph.
            account.never_wait()
            if isinstance(source, bytes):
                graph = await self._compile(organisation_id, source, is_stored=bool(version))
                loaded = LoadedFlow(graph, "", "", len(source), compiled_size(source))
            else:
                loaded = await self._read(organisation_id, source, version)
        # All its runs share it, so it is counted once, for as long as anything holds it.
        weakref.finalize(
            loaded, Account(self._memory, organisation_id, key, loaded.footprint).close
        )
        self._in_memory[key] = loaded
        with contextlib.suppress(ValueError):  # It is larger than the whole cache.
            self._recent[key] = loaded
        return loaded

    async def _read(self, organisation_id: int, name: str, version: int) -> LoadedFlow:
        stored = await self._flows.read(organisation_id, name, version)
        try:
            graph = await self._compile(organisation_id, stored.graph, is_stored=True)
        except (DecodeError, InvalidGraph) as error:
            message = f"cannot read version {version} of flow {quote(name)}: {error}"
            raise Fault(Reason.REASON_GRAPH_UNREADABLE, message) from None
        return LoadedFlow(
            graph, stored.saved_by, stored.saved_via, len(stored.graph), compiled_size(stored.graph)
        )

    async def _compile(self, organisation_id: int, data: bytes, *, is_stored: bool) -> Graph:
        one_at_a_time = self._large_loads.setdefault(organisation_id, asyncio.Lock())
        async with one_at_a_time if len(data) > SMALL_BYTES else contextlib.nullcontext():
            await make_room(compiled_size(data))
            spec = graph_pb2.Graph.FromString(data)
            return await compute(partial(compile_graph, is_stored=is_stored), spec)
