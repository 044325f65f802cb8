import asyncio
import secrets

from aiohttp import web
from markupsafe import Markup

import ripresa
from ripresa import Flow
from ripresa.drawing.outline import outline
from ripresa.drawing.svg import as_svg
from ripresa.files.writing import dump_flow
from ripresa.results import Tick
from ripresa.v1 import flow_service_pb2 as pb
from ripresa.v1.engine_service_pb2 import RunRequest
from ripresa_console import versions
from ripresa_console.page import Page, redirect
from ripresa_console.pages.filters import render_list
from ripresa_console.pages.run import go_to


async def search(page: Page) -> web.Response:
    found = await page.client.call(
        pb.ListFlowsRequest(page_token=page.request.query.get("page", ""))
    )
    return render_list(page, "flows", list(map(Flow, found.flows)), found.next_page_token)


async def show(page: Page, error: str = "", key_holder: str = "") -> web.Response:
    flow = await _read(page, "version")
    older = pb.ListFlowVersionsRequest(
        name=flow.name, page_size=20, page_token=page.request.query.get("page", "")
    )
    found, boxes = await page.client.call(older), outline(flow.proto.graph)
    ticks = await page.client.call(pb.ListTicksRequest(name=flow.name, page_size=5))
    # So that a double click, or a reload, starts one run. An unsent form may yet have arrived.
    earlier_id = page.form.get("request_id") if "unsent" in page.form else None
    return render_list(
        page,
        "flow",
        list(map(Flow, found.flows)),
        found.next_page_token,
        400 if error else 200,
        flow=flow,
        ticks=list(map(Tick, ticks.ticks)),
        boxes=boxes,
        settings={node.id: versions.settings(node) for node in flow.proto.graph.nodes},
        picture=Markup("".join(as_svg(boxes))),
        request_id=earlier_id or secrets.token_hex(16),
        error=error,
        key_holder=key_holder,
    )


async def source(page: Page) -> web.Response:
    """A version's text, and how it differs from the version that `against` names."""
    flow = await _read(page, "version")
    other = await _read(page, "against") if page.number("against") else None
    graph = flow.proto.graph
    # A graph may take megabytes, and other pages are waiting.
    text = await asyncio.to_thread(dump_flow, graph)
    parts = await asyncio.to_thread(versions.compare, other.proto.graph, graph) if other else []
    return page.render("source", flow=flow, other=other, text=text, parts=parts)


async def start(page: Page) -> web.Response:
    request = RunRequest(
        flow=page.request.match_info["name"],
        version=page.number("version") or 0,
        input_json=page.form.get("input", "").strip(),
        request_id=page.form.get("request_id", ""),
        detach=True,
    )
    try:
        answer = await page.client.call(request)
    except (ripresa.Invalid, ripresa.Conflict, ripresa.AlreadyExists) as error:
        return await show(page, error.message)
    if answer.started:
        return redirect(f"/runs/{answer.run.id}")
    if answer.started_earlier:
        return go_to(page, answer.run.id, "started_earlier")
    error_text = page.words["flow"]["key_in_use"].format(key=answer.run.key)
    return await show(page, error_text, key_holder=answer.run.id)


async def pause(page: Page) -> web.Response:
    name, action = page.request.match_info["name"], page.request.match_info["action"]
    await (page.client.pause(name) if action == "pause" else page.client.unpause(name))
    return await back(page)


async def back(page: Page) -> web.Response:
    return redirect(page.request.rel_url.parent.raw_path)


async def _read(page: Page, parameter: str) -> Flow:
    name = page.request.match_info["name"]
    return await page.client.get_flow(name, version=page.number(parameter) or 0)
