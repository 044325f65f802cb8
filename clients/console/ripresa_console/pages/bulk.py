"""Retries, cancels or moves the runs that fit the filters of the list.

A first page shows which runs those are, and its form names them. So a run that has come to fit the
filters since, or has been retried since, is left alone, and sending the form twice does no harm.
"""

from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web

from ripresa import Flow, Run
from ripresa.bulk import Result
from ripresa.v1.flow_service_pb2 import ListFlowsRequest
from ripresa.v1.run_pb2 import RUN_STATE_FAILED, RUN_STATE_RUNNING, RUN_STATE_WAITING
from ripresa_console.page import Page, Problem
from ripresa_console.pages.runs import filtered
from ripresa_console.story.standing import retry_mark

_MOST_RUNS = 500
# Of 200 runs each. Not every run in them is one that the action applies to.
_MOST_PAGES = 25
_STATES = {
    "retry": [RUN_STATE_FAILED, RUN_STATE_WAITING],
    "cancel": [RUN_STATE_RUNNING, RUN_STATE_WAITING],
    "move": [RUN_STATE_FAILED, RUN_STATE_WAITING],
}


class Choice(NamedTuple):
    action: str
    # For a move.
    version: int
    runs: list[Run]
    has_more: bool


async def preview(page: Page) -> web.Response:
    choice = await _choose(page)
    if choice.action == "move":
        results = await page.client.move_all(choice.runs, choice.version, dry_run=True)
    else:
        results = [Result(run) for run in choice.runs]
    named = [_name(result.run) for result in results if not result.error]
    return _render(page, choice, results, named=named, left_alone=None)


async def carry_out(page: Page) -> web.Response:
    named = set(page.form.get("runs", "").split(",")) - {""}
    choice = await _choose(page, named)
    runs = choice.runs
    if choice.action == "move":
        results = await page.client.move_all(runs, choice.version)
    elif choice.action == "retry":
        results = await page.client.retry_all(runs)
    else:
        results = await page.client.cancel_all(runs)
    return _render(page, choice, results, named=[], left_alone=len(named) - len(runs))


def _render(
    page: Page, choice: Choice, results: list[Result], named: list[str], left_alone: int | None
) -> web.Response:
    """`left_alone` is `None` until the action has been carried out."""
    return page.render(
        "bulk",
        choice=choice,
        results=sorted(results, key=lambda result: (not result.error, not result.findings)),
        refused=sum(1 for result in results if result.error),
        named=named,
        left_alone=left_alone,
        back=page.request.rel_url.with_path("/runs", keep_query=True).without_query_params("to"),
    )


def _name(run: Run) -> str:
    return f"{run.id} {retry_mark(run)}"


async def _choose(page: Page, named: set[str] | None = None) -> Choice:
    """The newest runs that the action applies to, or those of them all that a form has named."""
    action, request = page.request.match_info["action"], filtered(page)
    version = 0
    if action == "move":
        if not request.flow:
            raise Problem(400, "bad_filter")
        version = (await page.client.get_flow(request.flow, version=page.number("to") or 0)).version
    applies = await _test_for(page, action, version)
    request.states[:] = [each for each in _STATES[action] if each in (request.states or [each])]
    request.with_error = action == "retry"
    request.page_size, request.page_token = 200, ""
    runs: list[Run] = []
    # Runs that have started since the form was made come first, and must not crowd out its own.
    oldest_id = min(named).partition(" ")[0] if named else None
    for _ in range(_MOST_PAGES if request.states else 0):
        found = await page.client.call(request)
        runs += filter(applies, map(Run, found.runs))
        request.page_token = found.next_page_token
        has_enough = len(runs) >= _MOST_RUNS and (not oldest_id or runs[-1].id <= oldest_id)
        if not request.page_token or has_enough:
            break
    has_more = bool(request.page_token) or len(runs) > _MOST_RUNS
    if named is not None:
        runs = [run for run in runs if _name(run) in named]
    return Choice(action, version, runs[:_MOST_RUNS], has_more)


async def _test_for(page: Page, action: str, version: int) -> Callable[[Run], bool]:
    if action == "retry":
        return lambda run: bool(retry_mark(run))
    if action == "move":
        return lambda run: run.version not in (0, version)
    # A schedule's next run is replaced once it is cancelled, so each cancel would cost a tick.
    flows = [Flow(each) async for each in page.client.each(ListFlowsRequest(page_size=200))]
    next_ticks = {(flow.name, flow.next_tick_time) for flow in flows}
    return lambda run: (run.flow, run.start_time) not in next_ticks and not run.undoing
