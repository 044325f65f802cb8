"""The console over HTTP: links, rights and settings. The browser's tests are in `tests/interop`."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from engine_service.store.enrolment import directly
from engine_service.store.tokens import Grant, Link
from ripresa.v1.run_pb2 import Run
from tests.support.client import refused, state
from tests.support.flows import ask, assign, chain, end, listen, log, output, post, trigger
from tests.support.mock import Answer
from tests.support.shell import Shell
from tests.support.site import Visitor, marks_of
from tests.support.waiting import until

MARKUP = '<script>alert("x")</script><img src=x onerror=alert(1)>'


@pytest.fixture
def ada(site):
    return Visitor(site.url, site.client.token)


def test_a_script_is_sent_again_only_if_it_has_changed(site):
    first = (visitor := Visitor(site.url)).get("/static/console.js")
    assert (first.status, first.headers["cache-control"]) == (200, "no-cache")
    known = {"if-none-match": first.headers["etag"]}
    assert visitor.get("/static/console.js", **known).status == 304


def test_opening_a_link_decides_nothing_and_posting_to_it_does(site):
    site.approver("bob")
    run = site.client.run(chain(q=ask("Ship it?")))
    link, scanner = site.link("bob", run), Visitor(site.url)
    for path in (link, f"{link}?decision=approve"):
        assert "Ship it?" in scanner.get(path).text
    assert not site.client.approval(run).decisions
    assert scanner.post(link, decision="approve", comment="Sì").status == 303
    assert state(site.client.wait(run)) == "succeeded"
    [vote] = site.client.approval(run).decisions
    assert (vote.member, vote.via, vote.comment) == ("bob", "(mail link)", "Sì")
    assert scanner.post(link, decision="reject").status == 400
    assert not scanner.cookies


def test_a_link_opens_nothing_but_its_own_approval(site):
    site.approver("bob")
    mine, other = (site.client.run(chain(q=ask())) for _ in range(2))
    secret = site.link("bob", mine).rpartition("/")[2]
    bearer = site.rig.client(token=secret)
    assert bearer.approval(mine).run_id == mine.id
    for call in (bearer.approval, bearer.decide):
        with refused("NOT_FOUND", "approval_not_found"):
            call(other)
    for call in (bearer.list_approvals, bearer.list_runs, lambda: bearer.get(mine)):
        with refused("PERMISSION_DENIED", "permission_denied"):
            call()
    assert Visitor(site.url).post("/sign-in", token=secret).status == 403
    assert Visitor(site.url).get(f"/decide/{mine.waiting.approval_id}/{secret}x").status == 403
    assert [
        token for token in site.client.manage("ListTokens").tokens if token.expire_time.seconds
    ] == []


@pytest.mark.parametrize("change", [{"roles": ["ROLE_VIEWER"]}, {"email": "right@example.com"}])
def test_a_link_ends_with_its_member_s_role_or_address(site, change):
    site.approver(name := f"eve-{next(iter(change))}")
    member = {"name": name, "roles": ["ROLE_APPROVER"], "email": f"{name}@example.com"}
    run = site.client.run(chain(q=ask()))
    link, eve = site.link(name, run), Visitor(site.url)
    site.client.manage("SaveMember", member=member | {"locale": "it"})
    assert eve.get(link).status == 200
    site.client.manage("SaveMember", member=member | change)
    if "roles" in change:
        site.client.manage("SaveMember", member=member)
    until(lambda: "no longer works" in eve.get(link).text)
    assert eve.post(link, decision="approve").status == 403
    assert not site.client.approval(run).decisions


def test_only_those_who_have_voted_are_told_so_and_lose_the_form(site, ada):
    site.approver("bob")
    run = site.client.run(chain(q=ask(quorum=2)))
    link, bob = site.link("bob", run), Visitor(site.url)
    assert "recorded" in bob.get(bob.post(link, decision="approve").headers["location"]).text
    assert 'name="decision"' not in bob.get(link).text
    hers = ada.get(f"/approvals/{run.waiting.approval_id}?decided").text
    assert ("recorded" in hers, 'name="decision"' in hers) == (False, True)


@pytest.mark.parametrize(
    ("schema", "typed", "form"),
    [
        ({"properties": {"n": {"type": "number"}}}, ".5", {"n": 0.5}),
        ({"properties": {"n": {"type": "integer"}}}, "007", {"n": 7}),
        ({"properties": {"n": {"type": "number"}}}, "NaN", None),
        ({"properties": {"n": {"type": ["number", "null"]}}}, "12,50", {"n": 12.5}),
        ({"properties": {"n": {"anyOf": [{"type": "number"}, {"type": "null"}]}}}, "1,250", None),
        ({"properties": {"n": {}}}, '1, "other": 2', None),
        ({"properties": {"n": {}}}, "[12345678901234567.89]", None),
        ({"properties": {"n": {}}}, "[12.50]", {"n": [12.5]}),
        ({"properties": {"n": {}}}, "[" * 980 + "]" * 980, None),
        ({"properties": {"n": {}}, "allOf": [{"required": ["m"]}]}, '{"m": 1}', {"m": 1}),
    ],
    ids=range(10),
)
def test_what_is_typed_is_read_or_refused(site, ada, schema, typed, form):
    run = site.client.run(chain(q=ask(form=schema)))
    answer = ada.submit(f"/approvals/{run.waiting.approval_id}", decision="approve", field0=typed)
    given = [json.loads(each.form_json) for each in site.client.approval(run).decisions]
    assert (answer.status, given) == ((303, [form]) if form else (400, []))


def test_an_italians_numbers_reach_the_run_whole_or_come_back_as_typed(site, ada):
    schema = {"properties": {"a": {"type": "number"}, "b": {"type": "integer"}}}
    run = site.client.run(chain(q=ask(form=schema), done=end("{{ steps.q.decisions[0].form }}")))
    path, italian = f"/approvals/{run.waiting.approval_id}", {"accept-language": "it"}
    typed = {"headers": italian, "decision": "approve", "field1": "9.007.199.254.740.993"}
    for amount, says in [("1.250", "1250 oppure 1.25."), ("0,12345678901234567891", "cifre")]:
        answer = ada.submit(path, field0=amount, **typed)
        assert (answer.status, says in answer.text) == (400, True)
        assert f'value="{amount}"' in answer.text
    ada.submit(path, field0="1.250,50", **typed)
    assert output(site.client.wait(run)) == {"a": 1250.5, "b": 9007199254740993}


def test_the_page_and_the_command_list_a_runs_unread_signals(site, ada, tmp_path):
    run = site.client.run(chain(first=listen("a"), second=listen("paid")))
    for name in ("payed", MARKUP, "payed", "a"):
        site.client.signal(run, name)
    run = site.client.when(run, lambda now: now.waiting.node_id == "second")
    assert [(each.name, each.count) for each in run.unread_signals] == [("payed", 2), (MARKUP, 1)]
    text = ada.get(f"/runs/{run.id}").text
    assert ("<td>payed</td><td>2</td>" in text, MARKUP in text) == (True, False)
    shell = Shell(tmp_path, address=site.rig.engines[0].address, token=site.client.token)
    assert "unread signals: 2 named payed, since 20" in shell("show", run.id)


def test_two_clicks_on_retry_repeat_an_effect_once(site, ada, mock):
    server = mock.endpoint(Answer(status=400))
    run = site.client.run(chain(send=post(server.url)))
    standing = re.search('name="standing" value="(.+?)"', ada.get(f"/runs/{run.id}").text)[1]
    for _ in range(2):
        assert ada.submit(f"/runs/{run.id}/retry", standing=standing).status == 303
        assert state(site.client.wait(run)) == "failed"
    assert len(server.calls) == 2


def test_the_graph_shows_where_a_run_with_large_steps_failed(site, ada, mock):
    server = mock.endpoint(Answer(body={"text": "x" * 200_000}))
    large = {f"get{n}": post(server.url) for n in range(12)}
    run = site.client.run(chain(**large, last=assign(x="{{ 1 / (run.id | length * 0) }}")))
    marks = list(marks_of(ada.get(f"/runs/{run.id}")).values())
    assert (marks.count("done"), marks.count("failed")) == (13, 1)


def test_a_form_is_typed_checked_and_handed_to_the_run(site, ada):
    schema = {
        "type": "object",
        "required": ["amount"],
        "properties": {
            "amount": {"type": "integer", "maximum": 100},
            "note": {"type": "string"},
            "size": {"enum": ["S", 2]},
            "urgent": {"type": "boolean"},
        },
    }
    run = site.client.run(chain(q=ask(form=schema)))
    path = f"/approvals/{run.waiting.approval_id}"
    typed = {"field1": "007", "field2": "2", "field3": "false", "comment": "Kept"}
    for amount in ("", "lots", "101"):
        answer = ada.submit(path, decision="approve", field0=amount, **typed)
        assert (answer.status, "amount" in answer.text, "Kept" in answer.text) == (400, True, True)
    assert ada.submit(path, decision="approve", field0="99", **typed).status == 303
    [vote] = site.client.approval(run).decisions
    assert json.loads(vote.form_json) == {"amount": 99, "note": "007", "size": 2, "urgent": False}


def test_a_post_from_another_site_does_nothing(site, ada):
    run = site.client.run(chain(hear=listen()))
    path, foreign = f"/runs/{run.id}/cancel", {"sec-fetch-site": "cross-site"}
    assert ada.post(path).status == 403
    assert ada.post(path, form_key="é").status == 403
    assert ada.submit(path, headers=foreign).status == 403
    assert Visitor(site.url).post("/sign-in", foreign, token=site.client.token).status == 403
    assert (
        "set-cookie"
        not in Visitor(site.url).get(f"/sign-in?token={site.client.token}", **foreign).headers
    )
    assert state(site.client.get(run)) == "waiting"
    assert ada.submit(path).status == 303
    assert state(site.client.get(run)) == "cancelled"


def test_the_session_is_sealed_and_strict_and_ends_with_its_token(site):
    token = site.client.manage("CreateToken", member="ada")
    visitor = Visitor(site.url, token.secret)
    cookie = visitor.cookies["ripresa_session"]
    assert (cookie["httponly"], cookie["samesite"]) == (True, "Strict")
    assert token.secret not in cookie.value
    assert "default-src 'none'" in visitor.get("/runs").headers["content-security-policy"]
    site.client.manage("RevokeToken", token_id=token.token.id)
    assert until(lambda: visitor.get("/runs").headers["location"]) == "/sign-in?back=/runs"


@pytest.mark.parametrize(
    "back", ["//example.com", "/\\example.com", "https://example.com", "/\t/x"]
)
def test_signing_in_never_leads_to_another_site(site, back):
    answer = Visitor(site.url).post("/sign-in", token=site.client.token, back=back)
    assert answer.headers["location"] == "/"


def test_a_member_sees_and_does_only_what_their_token_allows(site):
    run = site.client.run(chain(hear=listen()))
    viewer = Visitor(site.url, site.rig.token("vic", ["viewer"]))
    stranger = Visitor(site.url, site.rig.token(organisation="other"))
    assert "/cancel" not in viewer.get(f"/runs/{run.id}").text
    assert viewer.submit(f"/runs/{run.id}/cancel").status == 403
    assert stranger.get(f"/runs/{run.id}").status == 404
    assert run.id not in stranger.get("/runs").text


def test_users_text_stays_text(site, ada):
    schema = {"properties": {MARKUP: {"enum": [MARKUP], "description": MARKUP}}}
    question = ask(MARKUP, description=MARKUP, form=schema)
    flow = chain(
        "markup",
        start=trigger(key="{{ input.key }}"),
        note=log(MARKUP),
        keep=assign(x=MARKUP),
        q=question,
    )
    flow.description = MARKUP
    site.client.save(flow)
    run = site.client.run("markup", {"key": MARKUP}, labels={"a": MARKUP})
    approval = f"/approvals/{run.waiting.approval_id}"
    pages = ("/", "/history", "/runs", f"/runs/{run.id}", approval, "/flows/markup")
    for path in (*pages, "/history?member=%3Cscript%3Ealert"):
        text = ada.get(path).text
        assert "&lt;script&gt;alert" in text, path
        assert ("<script>" in text, "<img src=x" in text) == (False, False), path


def test_a_form_sent_twice_starts_one_run(site, ada):
    site.client.save(chain("echo", done=end("{{ input.n }}")))
    first, second = (ada.submit("/flows/echo", input='{"n": 4}', request_id="a") for _ in range(2))
    assert first.headers["location"] == second.headers["location"]
    assert output(site.client.wait(Run(id=first.headers["location"].removeprefix("/runs/")))) == 4
    assert ada.submit("/flows/echo", input="{oops", request_id="b").status == 400


@pytest.mark.parametrize(
    "path",
    [
        "/nowhere",
        "/runs/x",
        "/runs/%00",
        "/runs/%ff",
        "/approvals/x",
        "/flows/none",
        "/flows/x?version=99999999999",
        "/runs?since=yesterday",
        "/runs?states=odd",
        "/runs?label=odd",
        "/runs?page=odd",
        "/history?outcomes=odd",
        "/?page=odd",
    ],
)
def test_a_wrong_address_gives_a_page_that_says_so(ada, path):
    answer = ada.get(path)
    assert (answer.status in (400, 404), "<h1>" in answer.text) == (True, True)


def test_the_browser_s_language_holds_until_another_is_chosen(site, ada):
    italian = {"accept-language": "it-CH, en;q=0.5"}
    assert '<html lang="it">' in ada.get("/", **italian).text
    ada.post("/language", language="sv", back="/")
    assert '<html lang="sv">' in ada.get("/", **italian).text


def test_an_engine_that_is_down_gives_a_plain_page(rig):
    client = rig.client(rig.engine())
    visitor = Visitor(rig.console(), client.token)
    rig.engines[0].kill()
    answer = visitor.get("/runs")
    assert (answer.status, "engine" in answer.text) == (503, True)
    rig.engines[0].restart()
    until(lambda: visitor.get("/runs").status == 200)


def test_consoles_with_one_key_share_sessions_and_https_makes_cookies_secure(rig):
    client = rig.client(rig.engine())
    settings = {"console_key": "k" * 32, "console_url": "https://flows.example.com"}
    first = Visitor(rig.console(**settings), client.token)
    assert first.cookies["ripresa_session"]["secure"]
    for url, status in ((rig.console(**settings), 200), (rig.console(), 303)):
        (other := Visitor(url)).cookies = first.cookies
        assert other.get("/runs").status == status


def test_expired_links_are_forgotten_and_nothing_else(rig):
    rig.token("bob")
    [(organisation_id,)] = rig.sql("SELECT id FROM ripresa.organisations")

    async def work(store):
        for name, minutes in (("expired link", -1), ("link", 10)):
            until = datetime.now(UTC) + timedelta(minutes=minutes)
            link = Link(organisation_id, "bob", name, str(uuid.uuid4()), until)
            assert await store.tokens.add_links({name: link}) == {"bob": name}
        assert not await store.tokens.add_links({"other": replace(link, member="gone")})
        await store.tokens.add(Grant(organisation_id, "bob", "expired token", timedelta(-1)), "old")
        await store.tokens.forget_expired_links()

    directly(rig.url, work)
    kept = rig.sql("SELECT description FROM ripresa.tokens WHERE expires_at IS NOT NULL")
    assert sorted(name for (name,) in kept) == ["expired token", "link"]


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [
        ("address", "0.0.0.0:7478", "in the clear"),
        ("address", "localhost:x", "RIPRESA_CONSOLE_ADDRESS"),
        ("url", "https://example.com/flows", "no path"),
        ("key", "secret", "too short"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, flag, value, words):
    assert words in Shell(tmp_path)("console", f"--console-{flag}", value, status=1)


def test_a_port_that_is_taken_is_named(tmp_path, site):
    address = site.url.removeprefix("http://")
    assert "in use" in Shell(tmp_path)("console", "--console-address", address, status=1)


def test_dev_has_a_console_that_its_link_signs_in_to(tmp_path):
    with Shell(tmp_path).dev() as (_, dev):
        visitor = Visitor(dev["console_url"])
        assert visitor.get(f"/sign-in?token={dev['tokens']['dev']}").headers["location"] == "/"
        assert visitor.get("/").status == 200
