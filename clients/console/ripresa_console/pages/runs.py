"""The list of runs."""

from contextlib import suppress

from aiohttp import web

import ripresa
from ripresa import Run
from ripresa.operations.runs import only_stuck
from ripresa.v1.flow_service_pb2 import ListFlowsRequest
from ripresa.v1.run_pb2 import RUN_STATE_RUNNING, RUN_STATE_WAITING
from ripresa.v1.run_service_pb2 import GetRunRequest, ListRunsRequest
from ripresa_console.page import Page, Problem, redirect
from ripresa_console.pages.filters import as_spelt, choose, narrow, render_list
from ripresa_console.story.standing import late_by

_MOST_FLOWS = 200
_MOST_SUGGESTIONS = 10


async def search(page: Page) -> web.Response:
    listed = await page.client.call(ListFlowsRequest(page_size=_MOST_FLOWS))
    flows = [flow.name for flow in listed.flows]
    if (label := page.request.query.get("label", "").strip()) and "=" not in label:
        labels = await _labels_with(page, label)
        return render_list(page, "runs", [], "", 400, flows=flows, labels=labels)
    found = await page.client.call(request := filtered(page))
    if not found.runs and (spelt := as_spelt(request.flow, flows)) != request.flow:
        return redirect(page.link(flow=spelt))
    if not found.runs and request.key:
        with suppress(ripresa.NotFound, ripresa.Invalid):
            by_id = await page.client.call(GetRunRequest(run_id=request.key))
            return redirect(f"/runs/{by_id.run.id}")
    rows = [(run, late_by(run)) for run in map(Run, found.runs)]
    return render_list(page, "runs", rows, found.next_page_token, flows=flows, labels=None)


def filtered(page: Page) -> ListRunsRequest:
    query = {name: text.strip() for name, text in page.request.query.items()}
    request = ListRunsRequest(
        flow=query.get("flow", ""), key=query.get("key", ""), version=page.number("version") or 0
    )
    if label := query.get("label"):
        name, equals, value = label.partition("=")
        if not equals:
            raise Problem(400, "bad_filter")
        request.labels[name.strip()] = value.strip()
    if "stuck" in query:
        only_stuck(request)
    narrow(request, page)
    if query.get("states") == "unfinished":
        request.states.extend([RUN_STATE_RUNNING, RUN_STATE_WAITING])
    else:
        choose(request, page, "states")
    return request


async def _labels_with(page: Page, word: str) -> list[str]:
    """The engine finds a label only by its name and its value, so this looks at the newest runs."""
    request = ListRunsRequest(flow=page.request.query.get("flow", "").strip(), page_size=200)
    runs = (await page.client.call(request)).runs
    labels = dict.fromkeys(f"{name}={value}" for run in runs for name, value in run.labels.items())
    return [each for each in labels if word.casefold() in each.casefold()][:_MOST_SUGGESTIONS]
