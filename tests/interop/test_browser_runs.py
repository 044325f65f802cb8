"""A run's page in Chromium, while things happen."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support.client import state
from tests.support.flows import ask, assign, chain, graph, listen, log, post
from tests.support.mock import Answer

expect.set_options(timeout=15_000)


def open_run(site, page, run, token=None):
    page.goto(f"/sign-in?token={token or site.client.token}")
    with page.expect_response("**/changes"):
        page.goto(f"/runs/{run.id}")


def expect_what_a_new_page_holds(page):
    """An update may still be on its way."""
    (fresh := page.context.new_page()).goto(page.url)
    text = fresh.locator("#live").inner_text()
    expect(page.locator("#live")).to_have_text(text, use_inner_text=True)


def test_a_run_s_page_follows_the_run_and_can_cancel_it(site, page):
    run = site.client.run(chain(first=listen("a"), note=log("Halfway"), second=listen("b")))
    page.goto(f"/sign-in?token={site.client.token}")
    page.goto(f"/runs/{run.id}")
    expect(page.locator("#graph .here")).to_contain_text("first")
    site.client.signal(run, "a")
    expect(page.locator("#graph .here")).to_contain_text("second", timeout=15_000)
    expect(page.locator(".steps")).to_contain_text("Halfway")
    page.locator("#cancel-summary").click()
    page.locator("#cancel-sure").click()
    expect(page.locator(".heading .badge")).to_have_text("Cancelled")
    assert state(site.client.get(run)) == "cancelled"


def test_a_run_s_page_goes_on_after_the_engine_was_away(site, page):
    run = site.client.run(chain(hear=listen()))
    page.goto(f"/sign-in?token={site.client.token}")
    with page.expect_response("**/changes"):
        page.goto(f"/runs/{run.id}")
    with page.expect_response(lambda answer: "/changes" in answer.url and answer.status == 503):
        site.rig.engines[0].kill()
    expect(page.get_by_role("alert")).to_contain_text("Out of date")
    expect(page.get_by_text("The engine is not answering")).to_be_visible()
    site.rig.engines[0].restart()
    site.rig.client().signal(run)
    expect(page.locator(".heading .badge")).to_have_text("Succeeded", timeout=30_000)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_page_says_that_its_session_has_ended_and_that_its_run_is_gone(site, page):
    run, token = (
        site.client.run(chain(hear=listen())),
        site.client.manage("CreateToken", member="ada"),
    )
    open_run(site, page, run, token.secret)
    site.client.manage("RevokeToken", token_id=token.token.id)
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    page.context.new_page().goto(f"/sign-in?token={site.client.token}")
    expect(page.get_by_role("alert")).to_be_hidden()
    site.client.delete(run)
    expect(page.get_by_text("The run has been deleted")).to_be_visible()


def test_a_page_notices_an_engine_that_hangs(site, page):
    open_run(site, page, site.client.run(chain(hear=listen())))
    site.rig.engines[0].signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("Out of date")
    finally:
        site.rig.engines[0].signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_failed_run_s_page_follows_someone_else_s_retry(site, page, mock):
    run = site.client.run(chain(send=post(mock.endpoint(Answer(status=400), Answer()).url)))
    open_run(site, page, run)
    expect(page.locator("#retry")).to_be_visible()
    site.client.retry(run)
    expect(page.locator(".heading .badge")).to_have_text("Succeeded")
    expect(page.locator("#retry")).to_have_count(0)
    expect_what_a_new_page_holds(page)


def test_a_large_graph_fits_zooms_and_pans_and_an_update_leaves_the_view_alone(site, page):
    notes = {f"n{n}": log() for n in range(56)}
    run = site.client.run(chain(keep=assign(x=1), **notes, first=listen(), second=listen()))
    open_run(site, page, run)
    box, picture = page.locator("#graph"), page.locator("#graph .world")
    box.scroll_into_view_if_needed()
    expect(page.locator("#graph .here")).to_be_in_viewport()
    page.get_by_role("button", name="Fit").click()
    assert picture.bounding_box()["height"] <= box.bounding_box()["height"]
    for _ in range(5):
        page.get_by_role("button", name="Zoom in").click()
    before = picture.bounding_box()
    assert before["height"] > 5 * box.bounding_box()["height"]
    frame = box.bounding_box()
    page.mouse.move(frame["x"] + 50, frame["y"] + 50)
    page.mouse.down()
    page.mouse.move(frame["x"] + 50, frame["y"] + 250, steps=4)
    page.mouse.up()
    assert picture.bounding_box()["y"] == pytest.approx(before["y"] + 200, abs=2)

    page.locator("#output1-summary").click()
    view = (
        "box => [box.querySelector('.world').getAttribute('transform'), document.activeElement.id]"
    )
    before = box.evaluate(view)
    site.client.signal(run)
    expect(page.locator("#graph .here")).to_contain_text("second")
    assert box.evaluate(view) == before
    expect(page.locator("#output1 pre")).to_be_visible()


def test_passes_that_end_out_of_order_update_the_page_in_place(site, page):
    each = {"foreach": {"items": "input", "concurrency": 12}}
    flow = graph("start>each each.body>q q.approved>note", each=each, q=ask(), note=log())
    run = site.client.get(site.client.run(flow, list(range(14))))
    open_run(site, page, run)
    for ended, index in enumerate((7, 2, 11), 1):
        run.waiting.CopyFrom(run.waits[index])
        site.client.decide(run)
        expect(page.locator("progress")).to_have_attribute("value", str(ended))
    expect(page.locator("#waits h2")).to_have_text("Open waits: 11")
    expect(page.locator(".heading .badge")).to_have_text("Waiting")
    expect_what_a_new_page_holds(page)
