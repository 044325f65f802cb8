"""The console in Chromium. With `SCREENSHOTS=DIR`, it leaves a picture of every page there."""

import os
import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from ripresa.files.flow import FlowFile
from tests.support.client import state
from tests.support.flows import ask, assign, call, chain, delay, end, listen, log, output
from tests.support.rig import Rig
from tests.support.shell import ROOT
from tests.support.site import Site

FORM = {
    "type": "object",
    "required": ["amount"],
    "properties": {
        "amount": {"type": "number", "title": "Amount", "description": "In euros."},
        "method": {"enum": ["card", "voucher"], "title": "Method"},
    },
}


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    with Rig(postgres.url, tmp_path_factory.mktemp("site")) as rig:
        yield Site(rig)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, site):
    """Fails the test if a script fails, the content policy is broken or another site is asked."""
    with browser.new_context(base_url=site.url, locale="en-GB") as context:
        page, trouble = context.new_page(), []
        page.on("pageerror", trouble.append)
        page.on("console", lambda said: "Security Policy" in said.text and trouble.append(said))
        page.on("request", lambda sent: sent.url.startswith(site.url) or trouble.append(sent))
        yield page
    assert trouble == []


def test_one_click_from_the_mail_finishes_the_run(site, page):
    site.approver("bob")
    run = site.client.run(chain(q=ask("Ship it?"), note=log()))
    page.goto(site.link("bob", run))
    assert state(site.client.get(run)) == "waiting"
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("status")).to_be_visible()
    assert state(site.client.wait(run)) == "succeeded"


def test_numbers_typed_on_the_italian_page_reach_the_run_as_they_were_meant(site, page):
    form = {"properties": {name: {"type": "number"} for name in "abc"}}
    site.approver("bob")
    run = site.client.run(chain(q=ask(form=form), done=end("{{ steps.q.decisions[0].form }}")))
    page.context.add_cookies([{"name": "ripresa_language", "value": "it", "url": site.url}])
    page.goto(site.link("bob", run))
    fields = page.locator("form.decide input:visible")
    for number, typed in enumerate(["12,50", "1.250,50", "1.250"]):
        fields.nth(number).press_sequentially(typed)
    page.get_by_role("button", name="Approva").click()
    expect(page.get_by_role("alert")).to_contain_text("1250 oppure 1.25")
    assert [field.input_value() for field in fields.all()] == ["12,50", "1.250,50", "1.250"]
    fields.nth(2).fill("1250")
    page.get_by_role("button", name="Approva").click()
    assert output(site.client.wait(run)) == {"a": 12.5, "b": 1250.5, "c": 1250}


def test_the_keyboard_alone_signs_in_and_rejects(site, page):
    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}")

    client = site.rig.client(organisation="keyboard")
    run = client.run(chain(q=ask()))
    page.goto("/")
    tab_to("[name=token]")
    page.keyboard.type(f"{client.token}\n")
    page.wait_for_url(f"{site.url}/")
    tab_to("[name=comment]")
    page.keyboard.type("Too dear")
    tab_to("[value=reject]")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_be_visible()
    assert [each.comment for each in client.approval(run).decisions] == ["Too dear"]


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
    site.rig.engines[0].restart()
    site.rig.client().signal(run)
    expect(page.locator(".heading .badge")).to_have_text("Succeeded", timeout=30_000)


@pytest.fixture(scope="module")
def paths(site):
    """One of every page, with something on it."""
    client = site.client
    site.approver("bob")
    question = ask("Refund €250 on order 1042?", description="It came broken.", form=FORM)
    client.save(chain("small", note=log("A refund was asked for."), q=question, keep=assign(x=1)))
    steps = {f"step{n}": delay(9_000) if n == 40 else log(f"Step {n}") for n in range(59)}
    client.save(chain("large", **steps))
    client.save(FlowFile.read(ROOT / "examples/refund.yaml").graph)
    small, large = client.run("small", labels={"shop": "north"}), client.run("large")
    client.decide(done := client.run("refund", {"amount": 250}), comment="Fine by me.")
    client.wait(done)
    return {
        "inbox": "/",
        "history": "/history",
        "approval": f"/approvals/{done.waiting.approval_id}",
        "link": site.link("bob", small),
        "runs": "/runs",
        "run-small": f"/runs/{small.id}",
        "run-large": f"/runs/{large.id}",
        "run-done": f"/runs/{done.id}",
        "run-parent": f"/runs/{client.run(chain(child=call('small'))).id}",
        "run-failed": f"/runs/{client.run(chain(keep=assign(x='{{ 1 / input }}')), 0).id}",
        "flows": "/flows",
        "flow": "/flows/refund",
        "flow-large": "/flows/large",
        "sign-in": "/sign-in",
        "problem": "/nowhere",
    }


@pytest.mark.parametrize(("width", "language"), [(1280, "en"), (360, "de")])
def test_every_page_is_accessible_and_fits(site, page, paths, width, language):
    page.set_viewport_size({"width": width, "height": 800})
    page.context.add_cookies([{"name": "ripresa_language", "value": language, "url": site.url}])
    page.goto(f"/sign-in?token={site.client.token}")
    found = {}
    for name, path in paths.items():
        assert page.goto(path).status == (404 if name == "problem" else 200), name
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}.png")
        if (scan := Axe().run(page)).violations_count:
            found[name] = scan.generate_report()
        if page.evaluate("document.documentElement.scrollWidth") > width:
            found[f"{name}, width"] = "The page scrolls sideways."
    assert not found, "\n".join(f"{name}: {report}" for name, report in found.items())
