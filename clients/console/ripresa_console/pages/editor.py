"""The editor's page. It comes with all that its script needs to draw the flow."""

import asyncio
import secrets
from pathlib import Path
from typing import Any

from aiohttp import web

from ripresa.v1.flow_service_pb2 import Flow, GetFlowRequest
from ripresa.v1.graph_pb2 import Graph, Layout, Node, TriggerNode
from ripresa_console.editor.documents import as_json
from ripresa_console.editor.forms import forms
from ripresa_console.editor.scene import scene_of
from ripresa_console.page import Page

_STATIC = Path(__file__).parent.parent / "static"
# Named in the page, so that the browser fetches them together and not import by import.
_MODULES = sorted(
    f"{folder}/{path.name}"
    for folder in ("canvas", "editor")
    for path in (_STATIC / folder).glob("*.js")
    if path.name != "types.js"
)


async def new(page: Page) -> web.Response:
    start = Node(id="start", trigger=TriggerNode())
    flow = Flow(graph=Graph(name=f"flow-{secrets.token_hex(2)}", nodes=[start]))
    return _render(page, await _describe(page, flow, Layout()))


async def edit(page: Page) -> web.Response:
    """With `restore`, the draft is that older version, to be saved over the newest.

    With `run`, the trial begins with that run's input and answers.
    """
    name = page.request.match_info["name"]
    found = await page.client.call(GetFlowRequest(name=name, include_layout=True))
    older = None
    if version := page.number("restore"):
        flow = await page.client.get_flow(name, version=version)
        older = await _describe(page, flow.proto, found.layout)
    return _render(page, await _describe(page, found.flow, found.layout), older)


async def _describe(page: Page, flow: Flow, layout: Layout) -> dict[str, Any]:
    # A graph may take megabytes, and other pages are waiting.
    graph = await asyncio.to_thread(as_json, flow.graph)
    scene = await asyncio.to_thread(scene_of, flow.graph, page.words, layout)
    return {"graph": graph, "scene": scene, "version": flow.version}


def _render(page: Page, newest: dict[str, Any], older: object = None) -> web.Response:
    if "SaveFlow" not in page.allowed:
        message = page.words["editor"]["not_allowed"]
        return page.render("problem", 403, key="", message=message, has_form=False)
    opening = newest | {
        "older": older,
        "run": page.request.query.get("run", ""),
        "owner": page.owner,
        "forms": forms(page.words),
        "words": page.words["editor"] | page.words["state"],
    }
    return page.render("editor", opening=opening, modules=_MODULES)
