"""The console in Chromium. With `SCREENSHOTS=DIR`, it leaves a picture of every page there."""

import json
import os

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from ripresa.files.flow import FlowFile
from tests.support.client import state
from tests.support.company import Company
from tests.support.flows import (
    ask,
    assign,
    call,
    chain,
    delay,
    end,
    graph,
    listen,
    log,
    output,
    parallel,
    post,
    trigger,
)
from tests.support.senders import save_webhook
from tests.support.shell import ROOT
from tests.support.site import Visitor

expect.set_options(timeout=15_000)

FORM = {
    "type": "object",
    "required": ["amount"],
    "properties": {
        "amount": {"type": "number", "title": "Amount", "description": "In euros."},
        "method": {"enum": ["card", "voucher"], "title": "Method"},
        "pay_on": {"type": "string", "format": "date", "title": "Pay on"},
        "tell": {"type": "array", "items": {"enum": ["customer", "shop"]}, "title": "Tell"},
    },
}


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
    typed = ["12,50", "1.250,50", "1.250"]
    for number, text in enumerate(typed):
        fields.nth(number).press_sequentially(text)
    page.get_by_role("button", name="Approva").click()
    expect(page.get_by_role("alert")).to_contain_text("1250 oppure 1.25")
    for number, text in enumerate(typed):
        expect(fields.nth(number)).to_have_value(text)
    fields.nth(2).fill("1250")
    page.get_by_role("button", name="Approva").click()
    assert output(site.client.wait(run)) == {"a": 12.5, "b": 1250.5, "c": 1250}


def tab_to(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.locator(f"{selector}:focus").count():
            return
    pytest.fail(f"Tab never reaches {selector}")


def test_the_keyboard_alone_signs_in_and_rejects(site, page):
    client = site.rig.client(organisation="keyboard")
    run = client.run(chain(q=ask()))
    page.goto("/")
    tab_to(page, "[name=token]")
    page.keyboard.type(f"{client.token}\n")
    page.wait_for_url(f"{site.url}/")
    tab_to(page, "[name=comment]")
    page.keyboard.type("Too dear")
    tab_to(page, "[value=reject]")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_be_visible()
    assert [each.comment for each in client.approval(run).decisions] == ["Too dear"]


def test_the_keyboard_alone_makes_a_token_whose_secret_is_shown_once(site, page):
    client = site.rig.client(organisation="tokens")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"/sign-in?token={client.token}")
    for path in ("/admin", "/admin/tokens", "/admin/tokens/new"):
        tab_to(page, f"[href='{path}']")
        with page.expect_navigation():
            page.keyboard.press("Enter")
    tab_to(page, "[name=member]")
    with page.expect_navigation():
        page.keyboard.type("ada\n")
    tab_to(page, ".copyable button")
    page.keyboard.press("Enter")
    expect(page.locator(":focus")).to_have_text("Copied")
    secret = page.evaluate("navigator.clipboard.readText()")
    assert site.rig.client(token=secret).manage("GetCaller").member == "ada"

    with page.expect_navigation():
        page.get_by_role("link", name="Members").click()
    for move in (page.go_back, page.reload):
        move()
        expect(page.locator("tbody tr")).to_have_count(2)
        assert secret not in page.content()


def test_an_export_is_downloaded_under_the_filters_on_the_page(site, page):
    client = site.rig.client(organisation="export")
    client.decide(client.run(chain(q=ask("Decided"))))
    client.run(chain(q=ask("Still open")))
    page.goto(f"/sign-in?token={client.token}")
    page.goto("/history?outcomes=pending")
    with page.expect_download() as started:
        page.get_by_role("link", name="Export as CSV").click()
    text = started.value.path().read_text(encoding="utf-8-sig")
    assert ('"Still open"' in text, "Decided" in text) == (True, False)


def test_a_vote_typed_before_the_session_ended_is_there_after_signing_in(site, page):
    run = site.client.run(chain(q=ask(form=FORM)))
    page.goto(f"/sign-in?token={site.client.token}")
    page.goto(f"/approvals/{run.waiting.approval_id}")
    page.get_by_label("Amount").fill("12")
    page.get_by_label("Comment").fill("\nTwo\nlines")
    page.context.clear_cookies()
    with page.expect_navigation():
        page.get_by_role("button", name="Approve").click()
    page.get_by_label("Your token").fill(site.client.token)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name="Approve").click()
    site.client.wait(run)
    [vote] = site.client.approval(run).decisions
    assert (vote.comment, json.loads(vote.form_json)["amount"]) == ("\nTwo\nlines", 12)


def test_leaving_a_page_with_something_typed_asks_first(site, page):
    run = site.client.run(chain(q=ask()))
    page.goto(f"/sign-in?token={site.client.token}")
    page.goto(f"/approvals/{run.waiting.approval_id}")
    page.get_by_label("Comment").press_sequentially("Mine")
    page.on("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog") as asked:
        page.get_by_role("button", name="Change").click(no_wait_after=True)
    assert asked.value.type == "beforeunload"
    expect(page.get_by_label("Comment")).to_have_value("Mine")


def test_dates_and_times_are_typed_in_the_browser_s_zone(site, page):
    at = {"type": "string", "format": "date-time"}
    form = {"properties": {"a": at | {"default": "2030-01-01T23:00:00Z"}, "b": at}}
    run = site.client.run(chain(q=ask(form=form), done=end("{{ steps.q.decisions[0].form }}")))
    page.goto(f"/sign-in?token={site.client.token}")
    page.goto(f"/approvals/{run.waiting.approval_id}")
    page.get_by_label("b (Asia/Tokyo)").fill("2030-06-01T09:30")
    page.get_by_role("button", name="Approve").click()
    given = output(site.client.wait(run))
    assert given == {"a": "2030-01-02T08:00:00+09:00", "b": "2030-06-01T09:30:00+09:00"}


def test_a_link_on_another_site_opens_its_page_for_whoever_is_signed_in(site, page):
    def follow(url):
        page.goto(f"data:text/html,<a href='{url}'>Look</a>")
        page.get_by_role("link", name="Look").click()

    site.approver("bob")
    run = site.client.run(chain(q=ask()))
    follow(url := f"{site.url}/runs/{run.id}")
    page.get_by_label("Your token").fill(site.client.token)
    page.keyboard.press("Enter")
    page.wait_for_url(url)
    follow(url)
    expect(page.locator(".heading .badge")).to_have_text("Waiting")
    assert page.url == url
    follow(site.link("bob", run))
    expect(page.locator("main")).to_contain_text("You are signed in as ada")


def admin_paths(site):
    manage = site.client.manage
    manage("SaveGroup", group={"name": "finance", "members": ["ada", "bob"]})
    manage("CreateToken", member="bob", description="The shop's backend", may_act_for=True)
    manage("SaveConnection", name="warehouse", origin="pull://", concurrency=4)
    secret = {"authorization": "Bearer not-a-secret"}
    manage("SaveConnection", name="crm", origin="https://crm.example.com/v1", credentials=secret)
    Visitor(site.url).post(save_webhook(site.client, name="shop", scheme="standard"))
    lists = ("members", "groups", "tokens", "connections", "webhooks", "deliveries", "audit")
    return {name: f"/admin/{name}" for name in lists} | {
        "member": "/admin/members/edit?id=bob",
        "identities": "/admin/identities",
        "connection": "/admin/connections/edit?id=crm",
        "remove": "/admin/groups/remove?id=finance",
    }


@pytest.fixture(scope="module")
def paths(site, mock):
    """One of every page, with something on it."""
    client = site.client
    site.approver("bob")
    question = ask("Refund €250 on order 1042?", description="It came broken.", form=FORM)
    client.save(chain("small", note=log("A refund was asked for."), q=question, keep=assign(x=1)))
    steps = {f"step{n}": delay(9_000) if n == 40 else log(f"Step {n}") for n in range(59)}
    client.save(chain("large", **steps))
    client.save(FlowFile.read(ROOT / "examples/refund.yaml").graph)
    client.save(chain("small", note=log("A refund is wanted."), q=question, keep=assign(x=1)))
    small, large = client.run("small", labels={"shop": "north"}), client.run("large")
    client.decide(done := client.run("refund", {"amount": 250}), comment="Fine by me.")
    client.wait(done)
    orders = graph(
        "start>each each.body>race race.branch>paid race.branch>q race.done>note",
        each={"foreach": {"items": "input", "concurrency": 4}, "label": "Settle each order"},
        race=parallel(need=1),
        paid=listen() | {"label": "Wait for the customer to pay"},
        q=ask("Write it off?"),
        note=log("Settled {{ item }}"),
    )
    branching = client.run(orders, [f"order {n}" for n in range(12)])
    client.signal(branching)
    client.when(
        branching, lambda now: now.waits and max(each.passes[0].index for each in now.waits) == 4
    )
    long = graph(
        "start>each each.body>note", each={"foreach": {"items": "input"}}, note=log("{{ item }}")
    )
    long.limits.passes = long.limits.visits = 2_000
    charge = post(mock.endpoint().url) | {"undo": post(mock.endpoint().url)}
    saga = chain("saga", reserve=charge, charge=charge, ship={"end": {"fail": "Out of stock"}})
    undone = client.wait(client.run(saga))
    saga.on_failure = "ON_FAILURE_HOLD"
    client.save(chain("often", start=trigger(cron="*/2 * * * * *"), hear=listen()))
    client.save(chain("large", note=log()))
    client.save(
        chain(
            "refund-form",
            start=trigger(input_schema=FORM, concurrency=[{"limit": 1}]),
            hear=listen(),
        )
    )
    client.save(chain("shaky", keep=assign(x="{{ 1 / input }}")))
    client.save(chain("yearly", start=trigger(cron="0 9 1 1 *", time_zone="Europe/Rome")))
    for _ in range(3):
        client.run("refund-form", {"amount": 1})
    client.run("shaky", 0)
    firm = Company(site.rig)
    firm.group("board", "eve", "zoe")
    firm.stand_in("eve", "sam")
    escalate = [{"after": "2d", "to": ["ada"]}]
    handed = client.run(chain(q=ask(approvers=["group:board"], quorum=2, escalate=escalate)))
    firm.sam.decide(handed)
    firm.reassign(handed, "zoe", "bob", comment="Zoe has left.")
    return admin_paths(site) | {
        "flow-with-form": "/flows/refund-form",
        "backfill": "/flows/yearly/schedule?first=2020-01-01T00:00",
        "run-undone": f"/runs/{undone.id}",
        "run-held": f"/runs/{client.run(saga).id}",
        "bulk-cancel": "/runs/all/cancel?flow=small",
        "bulk-move": "/runs/all/move?flow=large",
        "run-branches": f"/runs/{branching.id}",
        "run-long": f"/runs/{client.run(long, list(range(1_500))).id}",
        "inbox": "/",
        "reassign": f"/approvals/{handed.waiting.approval_id}/reassign",
        "stand-ins": "/stand-in",
        "history": "/history",
        "approval": f"/approvals/{done.waiting.approval_id}",
        "link": site.link("bob", small),
        "history-of-one": "/history?member=ada",
        "runs": "/runs",
        "source": "/flows/small/source?against=1",
        "run-small": f"/runs/{small.id}",
        "run-large": f"/runs/{large.id}",
        "run-done": f"/runs/{done.id}",
        "run-parent": f"/runs/{client.run(chain(child=call('small'))).id}",
        "run-failed": f"/runs/{client.run(chain(keep=assign(x='{{ 1 / input }}')), 0).id}",
        "flows": "/flows",
        "flow": "/flows/refund",
        "flow-large": "/flows/large?version=1",
        "flow-scheduled": "/flows/often",
        "sign-in": "/sign-in",
        "problem": "/nowhere",
    }


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("width", "language", "look"), [(1280, "en", "light"), (360, "de", "dark")]
)
def test_every_page_is_accessible_and_fits(site, page, paths, width, language, look):
    page.emulate_media(color_scheme=look)
    page.set_viewport_size({"width": width, "height": 800})
    page.context.add_cookies([{"name": "ripresa_language", "value": language, "url": site.url}])
    page.goto(f"/sign-in?token={site.client.token}")
    found = {}

    def check(name):
        page.wait_for_load_state()
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)
        if (scan := Axe().run(page)).violations_count:
            found[name] = scan.generate_report()
        if page.evaluate("document.documentElement.scrollWidth") > width:
            found[f"{name}, width"] = "The page scrolls sideways."

    for name, path in paths.items():
        assert page.goto(path).status == (404 if name == "problem" else 200), name
        check(name)
    page.goto("/admin/tokens/new?member=bob")
    page.locator("main .primary").click()
    expect(page.get_by_role("status")).to_be_visible()
    check("secret")
    page.goto("/runs?label=shop")
    check("half-a-label")
    page.goto(paths["link"])
    page.locator("[name=field1]").select_option("card")
    page.locator("[value=reject]").click()
    expect(page.locator(".mistake")).to_be_visible()
    check("mistakes")
    assert not found, "\n".join(f"{name}: {report}" for name, report in found.items())
