"""Signing in by OpenID Connect: in Chromium, with npm's oidc-provider on another site."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from yarl import URL

import ripresa
from ripresa_cli.local.processes import Process, free_port
from ripresa_cli.local.stack import wait_until_listening
from tests.support.flows import ask, chain
from tests.support.openid import CLIENT_ID, CLIENT_SECRET
from tests.support.rig import Rig
from tests.support.site import Site

# Too long for a cookie or a URL.
COMMENT = "Zu teuer: <12 €> & mehr\n" * 300


@pytest.fixture(scope="module")
def issuer():
    # To a browser this is another site than the console's 127.0.0.1.
    return f"http://127.0.0.2:{free_port()}"


@pytest.fixture(scope="module")
def site(postgres, issuer, tmp_path_factory):
    client = {"oidc_client_id": CLIENT_ID, "oidc_client_secret": CLIENT_SECRET}
    with Rig(postgres.url, tmp_path_factory.mktemp("site")) as rig:
        site = Site(rig, oidc_issuer=issuer, oidc_name="Acme ID", **client)
        script = Path(__file__).with_name("provider") / "provider.js"
        back = f"{site.url}/sign-in/return"
        site.provider = Process(
            [shutil.which("node"), script, issuer, back, CLIENT_ID, CLIENT_SECRET]
        )
        rig.callback(site.provider.kill)
        wait_until_listening(URL(issuer).authority, site.provider)
        for subject in ("ada-1", "wrong-audience"):
            link(site, site.client, "ada", subject)
        yield site


@pytest.fixture
def new_page(site, issuer, browser):
    """Fails the test if a script fails, the content policy is broken or a third site is asked."""
    contexts, trouble = [], []

    def new_page(**options):
        contexts.append(context := browser.new_context(base_url=site.url, **options))
        context.on("weberror", trouble.append)
        context.on("dialog", lambda asked: (trouble.append(asked.type), asked.accept()))
        context.on("console", lambda said: "Security Policy" in said.text and trouble.append(said))
        context.on(
            "request", lambda sent: sent.url.startswith((site.url, issuer)) or trouble.append(sent)
        )
        return context.new_page()

    yield new_page
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture
def page(new_page):
    return new_page()


def link(site, api, member, subject):
    with ripresa.Client(site.rig.engines[0].address, api.token) as admin:
        admin.link_identity(member, subject)


def click(page, name):
    page.get_by_role("button", name=name).click()


def at_the_provider(page, account):
    page.get_by_label("Account").fill(account)
    click(page, "Go on")


def sign_in(page, account):
    click(page, "Sign in with Acme ID")
    at_the_provider(page, account)


def expect_member(page, name):
    expect(page.locator(".who")).to_contain_text(name)


def check(page, name):
    """That the page is accessible, and fits a phone. `SCREENSHOTS=DIR` keeps a picture."""
    page.set_viewport_size({"width": 360, "height": 740})
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)
    assert (scan := Axe().run(page)).violations_count == 0, scan.generate_report()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_newcomer_is_linked_by_an_admin_and_arrives_where_they_were_going(site, new_page):
    site.approver("grace")
    (page := new_page()).goto("/runs?state=failed")
    sign_in(page, "grace-7")
    expect(page.get_by_text("You signed in as grace-7@example.com")).to_be_visible()
    check(page, "not-linked")
    issuer, subject = page.locator("dd").all_inner_texts()

    (admin := new_page()).goto(f"/sign-in?token={site.client.token}")
    admin.goto("/admin/members/edit?id=grace")
    admin.get_by_role("link", name="Link an account").click()
    admin.locator("[name=subject]").fill(subject)
    click(admin, "Save")
    expect(admin.get_by_role("row", name="grace")).to_contain_text(issuer.strip())
    check(admin, "identities")

    # The provider remembers her, so she never sees it.
    click(page, "Try again")
    expect(page).to_have_url("/runs?state=failed")
    expect_member(page, "grace")
    cookies = page.context.cookies()
    ours = [(each["name"], each["sameSite"]) for each in cookies if "ripresa" in each["name"]]
    assert ours == [("ripresa_session", "Strict")]

    admin.get_by_role("link", name="Unlink grace").click()
    click(admin, "Unlink")
    page.wait_for_timeout(600)  # An engine trusts what it has looked up for half a second.
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_someone_who_came_with_the_wrong_account_can_use_another(page):
    page.goto("/")
    sign_in(page, "private")
    click(page, "Use another account")
    at_the_provider(page, "ada-1")
    expect_member(page, "ada")


@pytest.mark.parametrize(
    ("parameter", "account", "told"),
    [
        ("state", "ada-1", "was not begun in this browser"),
        ("nonce", "ada-1", "its `nonce` is not that of this sign-in"),
        ("code_challenge", "ada-1", "invalid_grant"),
        (None, "wrong-audience", "Invalid claim: 'aud'"),
    ],
    ids=["state", "nonce", "verifier", "audience"],
)
def test_a_sign_in_with_one_thing_wrong_is_refused(page, issuer, parameter, account, told):
    page.goto("/flows")
    with page.expect_request(lambda sent: sent.url.startswith(f"{issuer}/auth?")) as asked:
        click(page, "Sign in with Acme ID")
    expect(page.get_by_label("Account")).to_be_visible()
    if parameter:
        page.goto(str(URL(asked.value.url).update_query({parameter: "A" * 43})))
    at_the_provider(page, account)
    expect(page.get_by_text(told)).to_be_visible()
    assert "ripresa_session" not in [each["name"] for each in page.context.cookies()]


def test_two_tabs_sign_in_at_once_and_each_keeps_its_place(page):
    tabs = {"/flows": page, "/history": page.context.new_page()}
    for path, tab in tabs.items():
        tab.goto(path)
        click(tab, "Sign in with Acme ID")
        expect(tab.get_by_label("Account")).to_be_visible()
    for path, tab in tabs.items():
        at_the_provider(tab, "ada-1")
        expect(tab).to_have_url(path)


def lose_a_vote(site, page, client):
    run = client.run(chain(q=ask()))
    page.goto(f"/sign-in?token={client.token}")
    page.goto(f"/approvals/{run.waiting.approval_id}")
    page.locator("[name=comment]").fill(COMMENT)
    page.context.clear_cookies()
    click(page, "Reject")
    return run


def expect_the_vote_back(page, client, run):
    expect(page.locator("textarea[name=comment]")).to_have_value(COMMENT)
    assert not client.approval(run).decisions


def test_a_typed_form_outlasts_a_denial_and_the_choice_of_an_organisation(site, page):
    clients = [site.rig.client(organisation=name) for name in ("globex", "initech")]
    for client in clients:
        link(site, client, "ada", "consultant")
    run = lose_a_vote(site, page, clients[1])
    click(page, "Sign in with Acme ID")
    click(page, "Deny")
    expect(page.get_by_text("access_denied")).to_be_visible()
    sign_in(page, "consultant")
    expect(page.get_by_role("button", name="globex")).to_be_visible()
    check(page, "choose-organisation")
    click(page, "initech")
    expect_the_vote_back(page, clients[1], run)
    assert page.evaluate("sessionStorage.length") == 0


def test_nobody_can_click_before_slow_scripts_have_come(site, page):
    def slowly(route):
        page.wait_for_timeout(500)
        route.continue_()

    page.route("**/static/unsent.js", slowly)
    run = lose_a_vote(site, page, site.client)
    sign_in(page, "ada-1")
    expect_the_vote_back(page, site.client, run)
    # The last page's script may still be held up, and its error would fall on the next test.
    page.unroute_all(behavior="ignoreErrors")


def test_without_scripts_a_typed_form_waits_while_another_tab_signs_in(site, new_page):
    run = lose_a_vote(site, page := new_page(java_script_enabled=False), site.client)
    with page.context.expect_page() as opened:
        click(page, "Sign in with Acme ID")
    at_the_provider(opened.value, "ada-1")
    expect(opened.value.get_by_text("Your form is waiting")).to_be_visible()
    click(page, "Back to the form")
    expect_the_vote_back(page, site.client, run)


def test_while_the_provider_is_away_a_token_signs_in_and_the_form_is_kept(site, page):
    run = lose_a_vote(site, page, site.client)
    site.provider.kill()
    try:
        page.wait_for_timeout(2_100)  # Until the engine asks for the discovery document again.
        click(page, "Sign in with Acme ID")
        expect(page.get_by_role("alert")).to_contain_text("cannot be used just now")
        check(page, "provider-away")
    finally:
        site.provider.start()
    page.get_by_label("Your token").fill(site.client.token)
    click(page, "Sign in with a token")
    expect_the_vote_back(page, site.client, run)
    # It is back with another key.
    wait_until_listening(URL(site.rig.settings["oidc_issuer"]).authority, site.provider)
    (tab := page.context.new_page()).goto("/sign-in?back=/flows")
    sign_in(tab, "ada-1")
    expect(tab).to_have_url("/flows")


def test_signing_out_while_the_engine_is_away_says_what_it_could_not_do(site, page):
    page.goto(f"/sign-in?token={site.client.token}")
    (engine := site.rig.engines[0]).signal(signal.SIGSTOP)
    try:
        click(page, "Sign out")
        expect(page.get_by_role("alert")).to_contain_text("a copy of its cookie could still work")
    finally:
        engine.signal(signal.SIGCONT)
    assert "ripresa_session" not in [each["name"] for each in page.context.cookies()]
