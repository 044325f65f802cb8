"""An installation as the manual sets it up: the console behind nginx, and mail through Exim."""

import http.client
import os
import re
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from ripresa_cli.local.processes import free_port
from ripresa_cli.local.stack import wait_until_listening
from tests.interop.servers import Servers
from tests.support.client import reason, state
from tests.support.flows import ask, chain, end, listen, log, output, trigger
from tests.support.post import text_of
from tests.support.rig import Rig, Service
from tests.support.senders import save_webhook, sign

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("proxied"), f"127.0.0.1:{free_port()}"
    with Servers() as servers, Rig(postgres.url, folder) as rig:
        plain_url, url = servers.nginx(address)
        client = rig.up(
            console_url=url,
            smtp_url=servers.exim(),
            mail_from="Flüsse <flows@example.com>",
            mail_domains="partner.test,bücher.test",
            SSL_CERT_FILE=servers.authority,
        )
        settings = {"console_address": address, "console_url": url, "console_key": "k" * 32}
        console = Service("console", folder / "log", address=rig.engines[0].address, **settings)
        rig.callback(console.close)
        wait_until_listening(address, console)
        yield SimpleNamespace(
            url=url, plain_url=plain_url, servers=servers, rig=rig, client=client, console=console
        )


@pytest.fixture
def page(browser, site):
    # The certificate's authority is the test's own. `send` verifies it.
    with browser.new_context(base_url=site.url, ignore_https_errors=True) as context:
        yield context.new_page()


def send(site, url, body=None, **headers):
    url = urlsplit(url)
    if url.scheme == "https":
        connection = http.client.HTTPSConnection(url.netloc, context=site.servers.tls)
    else:
        connection = http.client.HTTPConnection(url.netloc)
    try:
        connection.request("POST" if body else "GET", f"{url.path}?{url.query}", body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def test_the_button_in_a_delivered_mail_decides_and_its_secret_is_in_no_log(site, page):
    site.rig.token("bob", ["approver"], email="bob@example.com", locale="de")
    title = "250 € für <b>Bestellung</b> 1042 erstatten?"
    description = "Kam kaputt an.\n.\nFrom the shop: <a href='https://x.test'>Foto</a>\n"
    question = ask(title, description=description + "x" * 1_200)
    run = site.client.run(chain("refund", q=question, done=end("{{ steps.q.decisions }}")))
    mail = site.servers.mail_to("bob@example.com", title)
    assert (mail["from"], description in text_of(mail)) == ("Flüsse <flows@example.com>", True)

    page.route("https://webmail.test/", lambda route: route.fulfill(**as_page(mail)))
    page.goto("https://webmail.test/")
    expect(page.get_by_role("heading")).to_have_text(title)
    for width in (800, 360):
        page.set_viewport_size({"width": width, "height": 600})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/mail-{width}.png", full_page=True)
    # Landmarks are for the mail program's own page.
    scan = Axe().run(page, options={"runOnly": ["wcag2a", "wcag2aa"]})
    assert scan.violations_count == 0, scan.generate_report()
    link, requests = page.get_by_role("link").get_attribute("href"), []
    assert text_of(mail).split()[-1] == link

    page.on("request", lambda sent: requests.append(sent))
    page.get_by_role("link", name="Prüfen und entscheiden").click()
    page.locator("[value=approve]").wait_for()
    assert state(site.client.get(run)) == "waiting"
    page.locator("[value=approve]").click()
    expect(page.get_by_role("status")).to_be_visible()
    assert [vote["member"] for vote in output(site.client.wait(run))] == ["bob"]

    secret, logs = link.rpartition("/")[2], site.servers.nginx_logs()
    assert ("POST /decide/- 303" in logs, secret in logs) == (True, False)
    # Other proxies log the referrer too, even of the requests for the page's styles.
    referrers = {sent.headers.get("referer", "") for sent in requests}
    assert [each for each in referrers if secret in each] == []


def as_page(mail):
    return {"body": text_of(mail, "html"), "content_type": "text/html"}


def test_outside_addresses_get_their_own_mail_past_one_that_the_server_refuses(site):
    emails = ["gone@partner.test", "ann@partner.test", "bo@Bücher.test"]
    subject = "Ihre Bestellung über 250 € " * 10
    tell = {"notify": {"subject": subject, "body": "è" * 2_000, "emails": emails}}
    run = site.client.run(chain(tell=tell))
    assert reason(run) == "mail_failed"
    assert run.failure.message.endswith("refuses gone@partner.test (550 no such mailbox)")
    for address in ("ann@partner.test", "bo@xn--bcher-kva.test"):
        mail = site.servers.mail_to(address, subject.strip())
        assert (mail["to"], text_of(mail)) == (address, "è" * 2_000)
        assert set(re.findall(r"[\w-]+@[\w.-]+\.test", mail.as_string())) == {address}


def test_a_run_s_page_follows_its_run_and_outlives_the_console(site, page):
    run = site.client.run(chain(first=listen("a"), note=log("Halfway"), second=listen("b")))
    page.goto(f"/sign-in?token={site.client.token}")
    assert {(each["secure"], each["httpOnly"]) for each in page.context.cookies()} == {(True, True)}
    with page.expect_response("**/changes"):
        page.goto(f"/runs/{run.id}")
    assert page.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol") == "h2"
    streams = []
    page.on("request", lambda sent: sent.url.endswith("/changes") and streams.append(sent))
    site.client.signal(run, "a")
    expect(page.locator(".steps")).to_contain_text("Halfway")
    assert streams == []  # It came on the first, so the proxy did not hold it back.

    with page.expect_response(lambda answer: answer.status == 502):
        site.console.stop()
    try:
        expect(page.get_by_role("alert")).to_contain_text("Out of date")
        assert send(site, f"{site.url}/decide/1/a-secret").status == 502
    finally:
        site.console.start()
    expect(page.get_by_role("alert")).to_be_hidden()
    page.locator("#cancel-summary").click()
    page.locator("#cancel-sure").click()
    expect(page.locator(".heading .badge")).to_have_text("Cancelled")
    assert page.url.startswith(site.url)
    logs = site.servers.nginx_logs()
    assert [secret for secret in (site.client.token, "a-secret") if secret in logs] == []


def test_plain_http_is_sent_to_https_which_the_browser_is_told_to_keep_to(site):
    moved = send(site, f"{site.plain_url}/runs?flow=refund")
    assert (moved.status, moved.headers["location"]) == (301, f"{site.url}/runs?flow=refund")
    assert send(site, moved.headers["location"]).headers["strict-transport-security"]


def test_a_long_link_still_leads_to_the_sign_in_page(site):
    asked = send(site, f"{site.url}/runs?flow={'a' * 5_000}")
    assert asked.status == 303
    assert send(site, site.url + asked.headers["location"]).status == 200


def test_a_webhook_is_delivered_and_it_is_the_console_that_refuses_a_large_one(site):
    url = save_webhook(site.client, "standard")
    site.client.save(chain("paid", start=trigger(event="psp"), done=end("{{ input.to }}")))
    body = '{"to":  "Zoë"}\n'.encode()
    assert send(site, url, body, **sign("standard", body)).status == 200
    [run] = site.client.list_runs(flow="paid")
    assert output(site.client.wait(run)) == "Zoë"
    large = send(site, url, b" " * (2 << 20))
    assert (large.status, large.text) == (413, "payload_too_large")
    assert url.rpartition("/")[2] not in site.servers.nginx_logs()
