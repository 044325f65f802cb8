"""Undos, moves, schedules and actions on many runs, in the console."""

import html
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import ripresa
from tests.support.client import state
from tests.support.flows import assign, chain, graph, listen, log, post, trigger
from tests.support.mock import Answer
from tests.support.site import Visitor, hidden_fields, link_to, marks_of, rows_of, words_of
from tests.support.waiting import until

BROKEN = assign(x="{{ 1 / (run.id | length * 0) }}")


@pytest.fixture
def undoable(mock):
    def undoable(*answers, **retry):
        undo = post(mock.endpoint(*answers).url, retry=retry or {"attempts": 1})
        return post(mock.endpoint().url) | {"undo": undo}

    return undoable


def confirm(visitor, preview):
    action = re.search('<form method="post" action="(/runs/all.*?)"', preview.text)[1]
    return words_of(visitor.post(html.unescape(action), **hidden_fields(preview)).text)


def test_a_held_run_shows_what_it_owes_and_can_be_undone(api, visitor, undoable):
    flow = chain(a=undoable(Answer(status=400), Answer()), b=undoable(), no=BROKEN)
    flow.on_failure = "ON_FAILURE_HOLD"
    path = f"/runs/{(run := api.run(flow)).id}"

    def look():
        api.wait(run)
        page = visitor.get(path)
        buttons = re.findall('id="(retry|undo|cancel)"', page.text)
        return page, (marks_of(page)["a"], marks_of(page)["b"], *buttons)

    page, shown = look()
    assert (shown, "Undos left: 2" in page.text) == (("owed", "owed", "undo"), True)
    assert "Undos left: 2" in visitor.get("/runs").text
    visitor.submit(f"{path}/undo")
    page, shown = look()
    assert (shown, "Undos left: 1" in page.text) == (("failed", "undone", "retry"), True)
    visitor.post(f"{path}/retry", **hidden_fields(page))
    page, shown = look()
    assert (shown, "cannot be retried" in page.text) == (("undone", "undone"), True)


def test_an_undo_that_was_skipped_is_not_shown_as_undone(api, visitor, undoable):
    run = api.wait(api.run(chain(a=undoable(), b=undoable(Answer(status=400)), no=BROKEN)))
    api.wait(api.retry(run, skip_with_output_json="{}"))
    marks = marks_of(visitor.get(f"/runs/{run.id}"))
    assert (marks["a"], marks["b"]) == ("undone", "stopped")


def test_a_run_that_is_undoing_does_not_read_as_a_healthy_one(api, visitor, undoable):
    slow = undoable(Answer(status=503), attempts=2, backoff="1h")
    run = api.run(chain(a=undoable(), b=slow, hear=listen()))
    visitor.submit(f"/runs/{run.id}/cancel")
    api.when(run, lambda now: now.waiting.last_error)
    page = visitor.get(f"/runs/{run.id}")
    assert "has failed or been cancelled" in page.text
    assert [marks_of(page)[id] for id in ("a", "b", "hear")] == ["owed", "here", "stopped"]
    assert ('id="cancel"' in page.text, rows_of(visitor.get("/runs"))[0][1]) == (False, "Undoing")


def test_a_failed_run_that_was_moved_shows_its_new_graph_and_can_be_retried(api, visitor):
    loop = {"foreach": {"items": "[1]"}}
    api.save(graph("start>old old.body>note old.done>keep", old=loop, note=log(), keep=BROKEN))
    run = api.run("flow")
    next(events := visitor.events(f"/runs/{run.id}/changes"))
    api.save(chain(keep=assign(x=1), added=log()))
    assert api.move(run).moved
    assert any(b"added" in data for data in events)
    page = visitor.get(f"/runs/{run.id}")
    assert "moved the run from version 1 to version 2" in page.text
    assert "old · pass 1 of 1" in page.text
    assert 'id="retry"' in page.text


def test_a_bulk_retry_takes_the_runs_that_it_showed_and_each_once(api, visitor, mock):
    server = mock.endpoint(Answer(status=400))
    api.save(chain("pay", send=post(server.url)))
    shown = [api.run("pay") for _ in range(3)]
    api.run(chain("other", send=post(mock.endpoint(Answer(status=400)).url)))
    preview = visitor.get(link_to(visitor.get("/runs?flow=pay"), "Retry these runs…"))
    assert "Retry these runs (3)" in preview.text
    api.run("pay")
    api.wait(api.retry(shown[0]))
    for expected in ("Done 2 Left alone, as they had changed 1", "Done 0"):
        assert expected in confirm(visitor, preview)
        assert {state(api.wait(run)) for run in shown} == {"failed"}
    assert len(server.calls) == 7


def test_a_bulk_retry_looks_only_at_runs_with_an_error(api, visitor, mock):
    busy = post(mock.endpoint(Answer(status=503)).url, retry={"attempts": 2, "backoff": "1h"})
    failed, paused = api.run(chain(no=BROKEN)), api.run(chain(send=busy))
    api.run(chain(hear=listen()))
    api.run(chain(note=log()))
    assert [run.id for run in api.list_runs(with_error=True)] == [paused.id, failed.id]
    assert "Retry these runs (2)" in visitor.get("/runs/all/retry").text


def test_a_bulk_cancel_spares_a_schedule_s_next_run_and_needs_the_role(
    site, api, visitor, organisation
):
    api.save(chain("yearly", start=trigger(cron="0 0 1 1 *")))
    [tick] = until(lambda: api.list_runs(flow="yearly"))
    run = api.run(chain(hear=listen()))
    viewer = Visitor(site.url, site.rig.token("vic", ["viewer"], organisation))
    assert "/runs/all" not in viewer.get("/runs").text
    assert "That did not work" in confirm(viewer, viewer.get("/runs/all/cancel"))
    assert not rows_of(visitor.get("/runs/all/cancel?states=failed"))
    assert "Done 1" in confirm(visitor, visitor.get("/runs/all/cancel"))
    assert (state(api.get(run)), state(api.get(tick))) == ("cancelled", "waiting")


def test_runs_that_start_after_the_preview_crowd_out_none_that_it_showed(site, api, visitor):
    api.save(chain(hear=listen()))
    shown = api.run("flow")
    preview = visitor.get("/runs/all/cancel?flow=flow")
    with (
        ripresa.Client(site.rig.engines[0].address, api.token) as ours,
        ThreadPoolExecutor(50) as pool,
    ):
        list(pool.map(ours.run, ["flow"] * 600))
    said = confirm(visitor, preview)
    assert ("Done 1" in said, "Left alone" in said, "more may fit" in said) == (True, False, True)
    assert [run.id for run in api.list_runs(states=["RUN_STATE_CANCELLED"])] == [shown.id]


def test_a_preview_names_the_filter_for_stuck_runs(visitor):
    assert "Only stuck runs" in visitor.get("/runs/all/cancel?stuck=on").text
    assert "Only stuck runs" not in visitor.get("/runs/all/cancel").text


def test_a_bulk_move_says_beforehand_which_runs_it_would_strand(api, visitor):
    api.save(chain(first=listen("a"), second=listen("b")))
    movable, stranded = api.run("flow"), api.run("flow")
    api.signal(stranded, "a")
    api.when(stranded, lambda now: now.waiting.node_id == "second")
    api.save(chain(first=listen("a")))
    preview = visitor.get(link_to(visitor.get("/runs?flow=flow"), "Move these runs…"))
    assert "Runs that this applies to 1 With an error 1" in words_of(preview.text)
    assert "second" in rows_of(preview)[0][3]
    assert api.get(movable).version == 1
    api.save(chain(first=listen("a"), newer=log()))
    assert "Done 1" in confirm(visitor, preview)
    assert (api.get(movable).version, api.get(stranded).version) == (2, 1)
    assert len(rows_of(visitor.get("/runs?version=2"))) == 1


def test_a_schedule_shows_its_skipped_ticks_and_can_be_paused(api, visitor):
    api.save(chain("often", start=trigger(cron="* * * * * *"), hear=listen()))
    assert "Next:" in visitor.get("/flows").text
    until(lambda: "Another run had not ended" in visitor.get("/flows/often").text, pause=0.3)
    page = visitor.follow(visitor.submit("/flows/often/pause"))
    assert "Paused by ada" in page.text
    assert "Paused by ada" in visitor.get("/flows").text
    assert "Next:" in visitor.follow(visitor.submit("/flows/often/unpause")).text
    visitor.submit("/flows/often/pause")


def test_a_backfill_from_the_last_time_that_can_be_picked_is_refused_on_its_page(api, visitor):
    api.save(chain("yearly", start=trigger(cron="0 0 1 1 *")))
    page = visitor.get("/flows/yearly/schedule?first=9999-12-31T23:59&zone=America/New_York")
    assert (page.status, "no later than" in page.text) == (400, True)
