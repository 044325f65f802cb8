"""The list of runs."""

from contextlib import suppress

from aiohttp import web

import ripresa
from ripresa import Run
from ripresa.operations import only_stuck
from ripresa.v1.flow_service_pb2 import ListFlowsRequest
from ripresa.v1.run_service_pb2 import GetRunRequest, ListRunsRequest
from ripresa_console.page import Page, redirect
from ripresa_console.pages.filters import as_spelt, narrow, render_list
from ripresa_console.story.standing import late_by

_MOST_FLOWS = 200
_MOST_SUGGESTIONS = 10


async def search(page: Page) -> web.Response:
    query = page.request.query
    listed = await page.client.call(ListFlowsRequest(page_size=_MOST_FLOWS))
    flows = [flow.name for flow in listed.flows]
    typed, key = query.get("flow", "").strip(), query.get("key", "").strip()
    request = narrow(ListRunsRequest(flow=typed, key=key), page, "states")
    if "stuck" in query:
        only_stuck(request)
    name, equals, value = map(str.strip, query.get("label", "").partition("="))
    if equals:
        request.labels[name] = value
    elif name:
        labels = await _labels_with(page, request, name)
        return render_list(page, "runs", [], "", 400, flows=flows, labels=labels)
    found = await page.client.call(request)
    if not found.runs and (spelt := as_spelt(typed, flows)) != typed:
        return redirect(page.link(flow=spelt))
    if not found.runs and key:
        with suppress(ripresa.NotFound, ripresa.Invalid):
            by_id = await page.client.call(GetRunRequest(run_id=key))
            return redirect(f"/runs/{by_id.run.id}")
    rows = [(run, late_by(run)) for run in map(Run, found.runs)]
    return render_list(page, "runs", rows, found.next_page_token, flows=flows, labels=None)


async def _labels_with(page: Page, request: ListRunsRequest, word: str) -> list[str]:
    """The engine finds a label only by its name and its value, so this looks at the newest runs."""
    request.page_size = 200
    runs = (await page.client.call(request)).runs
    labels = dict.fromkeys(f"{name}={value}" for run in runs for name, value in run.labels.items())
    return [each for each in labels if word.casefold() in each.casefold()][:_MOST_SUGGESTIONS]
