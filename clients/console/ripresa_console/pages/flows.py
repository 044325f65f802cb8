import secrets

from aiohttp import web
from markupsafe import Markup

import ripresa
from ripresa import Flow
from ripresa.drawing.outline import outline
from ripresa.drawing.svg import as_svg
from ripresa.v1 import flow_service_pb2 as pb
from ripresa.v1.engine_service_pb2 import RunRequest
from ripresa_console.page import Page, Problem, redirect


async def search(page: Page) -> web.Response:
    found = await page.client.call(
        pb.ListFlowsRequest(page_token=page.request.query.get("page", ""))
    )
    return page.render("flows", flows=list(map(Flow, found.flows)), more=found.next_page_token)


async def show(page: Page, error: str = "") -> web.Response:
    flow = await page.client.get_flow(page.request.match_info["name"], version=_version(page))
    older = pb.ListFlowVersionsRequest(
        name=flow.name, page_size=20, page_token=page.request.query.get("page", "")
    )
    versions, boxes = await page.client.call(older), outline(flow.proto.graph)
    return page.render(
        "flow",
        400 if error else 200,
        flow=flow,
        versions=list(map(Flow, versions.flows)),
        more=versions.next_page_token,
        boxes=boxes,
        picture=Markup("".join(as_svg(boxes))),
        # So that a double click, or a reload, starts one run.
        request_id=secrets.token_hex(16),
        error=error,
    )


async def start(page: Page) -> web.Response:
    request = RunRequest(
        flow=page.request.match_info["name"],
        version=_version(page),
        input_json=page.form.get("input", "").strip(),
        request_id=page.form.get("request_id", ""),
        detach=True,
    )
    try:
        return redirect(f"/runs/{(await page.client.call(request)).run.id}")
    except (ripresa.Invalid, ripresa.Conflict, ripresa.AlreadyExists) as error:
        return await show(page, error.message)


def _version(page: Page) -> int:
    text = page.request.query.get("version", "0")
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise Problem(404, "not_found")
    return int(text)
