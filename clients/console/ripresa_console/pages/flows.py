import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from aiohttp import web

import ripresa
from ripresa import Flow
from ripresa.drawing.outline import outline
from ripresa.files.writing import dump_flow
from ripresa.results import Tick
from ripresa.v1 import flow_service_pb2 as pb
from ripresa.v1.engine_service_pb2 import RunRequest
from ripresa_console import versions
from ripresa_console.answers import Answers
from ripresa_console.editor.viewing import scene_for
from ripresa_console.page import Page, redirect
from ripresa_console.pages.filters import render_list
from ripresa_console.pages.start import start_form


async def search(page: Page) -> web.Response:
    found = await page.client.call(
        pb.ListFlowsRequest(page_token=page.request.query.get("page", ""), with_activity=True)
    )
    flows, week_ago = list(map(Flow, found.flows)), datetime.now(UTC) - timedelta(days=7)
    return render_list(page, "flows", flows, found.next_page_token, week_ago=week_ago)


async def show(
    page: Page, error: str = "", key_holder: str = "", mistakes: Mapping[str, str] | None = None
) -> web.Response:
    flow = await _read(page, "version")
    older = pb.ListFlowVersionsRequest(
        name=flow.name, page_size=20, page_token=page.request.query.get("page", "")
    )
    found, boxes = await page.client.call(older), outline(flow.proto.graph)
    newest = await page.client.call(pb.ListFlowVersionsRequest(name=flow.name, page_size=1))
    ticks = await page.client.call(pb.ListTicksRequest(name=flow.name, page_size=5))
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
        scene=await scene_for(page, flow.proto.graph, flow.version),
        newest=newest.flows[0].version,
        start=start_form(page, flow),
        mistakes=mistakes or {},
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
    flow, not_started = await _read(page, "version"), page.words["flow"]["not_started"]
    inputs = start_form(page, flow).inputs
    answers = Answers(inputs, page.form, page.language, page.decimal_mark)
    if answers.unreadable:
        return await show(page, not_started, mistakes=answers.mistakes())
    request = RunRequest(
        flow=flow.name,
        version=flow.version,
        input_json=answers.as_json() if inputs else page.form.get("input", "").strip(),
        request_id=page.form.get("request_id", ""),
        detach=True,
    )
    try:
        answer = await page.client.call(request)
    except (ripresa.Invalid, ripresa.Conflict, ripresa.AlreadyExists) as error:
        if error.reason == "input_invalid" and (mistakes := answers.mistakes()):
            return await show(page, not_started, mistakes=mistakes)
        return await show(page, error.message)
    if answer.started:
        return redirect(f"/runs/{answer.run.id}")
    if answer.started_earlier:
        return page.go_to(f"/runs/{answer.run.id}", "started_earlier")
    error_text = page.words["flow"]["key_in_use"].format(key=answer.run.key)
    return await show(page, error_text, key_holder=answer.run.id)


async def _read(page: Page, parameter: str) -> Flow:
    name = page.request.match_info["name"]
    return await page.client.get_flow(name, version=page.number(parameter) or 0)
