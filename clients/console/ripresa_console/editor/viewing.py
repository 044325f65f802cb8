"""The scene of a flow or a run, for the pages that only show it."""

import asyncio
from contextlib import suppress
from functools import lru_cache
from typing import Any

import ripresa
from ripresa.v1.flow_service_pb2 import GetFlowRequest
from ripresa.v1.graph_pb2 import Graph, Layout
from ripresa_console.editor.scene import scene_of
from ripresa_console.page import Page
from ripresa_console.words import words

_LARGEST_KEPT_BYTES = 256 << 10


async def scene_for(page: Page, graph: Graph, version: int) -> dict[str, Any]:
    """As its authors laid it out. An inline graph, of version 0, or a deleted flow is tidy."""
    layout = Layout()
    with suppress(ripresa.NotFound):
        if version:
            request = GetFlowRequest(name=graph.name, version=version, include_layout=True)
            layout = (await page.client.call(request)).layout
    data = graph.SerializeToString(deterministic=True)
    if len(data) > _LARGEST_KEPT_BYTES:
        return await asyncio.to_thread(scene_of, graph, page.words, layout)
    placed = layout.SerializeToString(deterministic=True)
    return await asyncio.to_thread(_kept_scene, data, placed, page.language)


@lru_cache(maxsize=16)
def _kept_scene(graph: bytes, layout: bytes, language: str) -> dict[str, Any]:
    """All the runs of a version share one scene, so no caller may change it."""
    return scene_of(Graph.FromString(graph), words(language), Layout.FromString(layout))
