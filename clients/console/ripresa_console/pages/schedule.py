"""A schedule's page: its ticks, pausing it, and backfilling the ticks that have had no run.

A backfill is first only counted. The form that carries it out names the span that was counted, and
sending it twice does no harm, as a tick gets one run.
"""

from collections.abc import Mapping
from datetime import UTC, datetime

from aiohttp import web

import ripresa
from ripresa.results import Tick
from ripresa.v1 import flow_service_pb2 as pb
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.pages.filters import render_list
from ripresa_console.times import LAST_TIME, read_time

_REFUSALS = (ripresa.Invalid, ripresa.Conflict)


async def show(page: Page, error: str = "") -> web.Response:
    name, query = page.request.match_info["name"], page.request.query
    flow = await page.client.get_flow(name)
    found = await page.client.call(pb.ListTicksRequest(name=name, page_token=query.get("page", "")))
    span = count = None
    if query.get("first") and not error:
        span = _span(name, query)
        span.dry_run = True
        try:
            count = await page.client.call(span)
        except _REFUSALS as refusal:
            error = refusal.message
    return render_list(
        page,
        "ticks",
        list(map(Tick, found.ticks)),
        found.next_page_token,
        400 if error else 200,
        flow=flow,
        span=span,
        count=count,
        error=error,
    )


async def backfill(page: Page) -> web.Response:
    try:
        done = await page.client.call(_span(page.request.match_info["name"], page.form))
    except _REFUSALS as refusal:
        return await show(page, refusal.message)
    return page.go_to(page.request.path, "backfilled", page.grouped(done.started))


async def pause(page: Page) -> web.Response:
    name, action = page.request.match_info["name"], page.request.match_info["action"]
    await (page.client.pause(name) if action == "pause" else page.client.unpause(name))
    return await back(page)


async def back(page: Page) -> web.Response:
    flows_page = page.request.rel_url.parent.raw_path
    return redirect(f"{flows_page}/schedule" if "schedule" in page.request.query else flows_page)


def _span(name: str, fields: Mapping[str, str]) -> pb.BackfillFlowRequest:
    request, now = pb.BackfillFlowRequest(name=name), datetime.now(UTC)
    try:
        request.from_time.FromDatetime(min(read_time(fields.get("first", ""), fields), LAST_TIME))
        last = read_time(fields["last"], fields) if fields.get("last") else now
        request.to_time.FromDatetime(min(last, now))
    except (ValueError, OverflowError):
        raise Problem(400, "bad_filter") from None
    return request
