"""The scene of a flow or a run, for the pages that only show it."""

import asyncio
from contextlib import suppress
from typing import Any

import ripresa
from ripresa.v1.flow_service_pb2 import GetFlowRequest
from ripresa.v1.graph_pb2 import Graph
from ripresa_console.editor.scene import scene_of
from ripresa_console.page import Page


async def scene_for(page: Page, graph: Graph, version: int) -> dict[str, Any]:
    """As its authors laid it out. An inline graph, of version 0, or a deleted flow is tidy."""
    layout = None
    with suppress(ripresa.NotFound):
        if version:
            request = GetFlowRequest(name=graph.name, version=version, include_layout=True)
            layout = (await page.client.call(request)).layout
    return await asyncio.to_thread(scene_of, graph, page.words, layout)
