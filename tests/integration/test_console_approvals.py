"""What the console says of votes, and what it does with one that cannot be cast."""

import json
import re

import pytest

from tests.support.flows import ask, chain
from tests.support.site import Visitor, hidden_fields, link_to, rows_of, words_of
from tests.support.waiting import until

REASON = {"required": ["why"], "properties": {"why": {"type": "string", "minLength": 3}}}


def path_of(run):
    return f"/approvals/{run.waiting.approval_id}"


@pytest.fixture
def bob(site, organisation):
    return site.rig.client(token=site.approver("bob", organisation))


def test_a_member_s_history_shows_their_own_vote_and_its_date(api, visitor, bob):
    run = api.run(chain(q=ask(quorum=2, deadline="1h")))
    # A page shows whole seconds, and the two dates must differ.
    asked = api.approval(run).request_time.seconds
    until(lambda: api.run(chain()).start_time.seconds > asked)
    [vote] = bob.decide(run).decisions
    api.decide(run, "reject")

    page = visitor.get("/history?member=bob")
    assert "Vote of bob Voted Outcome" in words_of(page.text)
    [[_, his, _, outcome, _]] = rows_of(page)
    assert (his, outcome) == ("Approved", "Rejected")
    [shown] = re.findall('"Voted"><time datetime="(.{19})', page.text)
    assert shown == vote.time.ToJsonString()[:19]
    assert rows_of(visitor.get("/history"))[0][1] == "Approved bob Rejected ada"
    assert rows_of(visitor.follow(visitor.get("/history?member=Bob"))) == rows_of(page)


def test_a_deadline_after_one_of_two_votes_is_told_as_that(api, visitor, bob):
    run = api.run(chain(q=ask(quorum=2, deadline="2s")))
    bob.decide(run)
    api.wait(run)
    said = words_of(visitor.get(path_of(run)).text)
    assert "The deadline settled it, with 1 of 2 approvals." in said
    [[_, votes, _, outcome, _]] = rows_of(visitor.get("/history"))
    assert (votes, outcome) == ("Approved bob", "Rejected by the deadline passing")
    assert "Nobody" not in said + visitor.get(f"/runs/{run.id}").text


@pytest.mark.parametrize("how", ["cookie", "token"])
def test_a_vote_after_the_session_has_ended_comes_back_after_signing_in(site, api, how):
    run = api.run(chain(q=ask(form=REASON)))
    token = api.manage("CreateToken", member="ada")
    visitor, typed = Visitor(site.url, token.secret), {"field0": "Agreed", "comment": 'A "b"\r\nc'}
    fields = hidden_fields(visitor.get(path_of(run))) | typed
    if how == "cookie":
        visitor.cookies.clear()
    else:
        api.manage("RevokeToken", token_id=token.token.id)
        until(lambda: visitor.get("/runs").status == 303)  # An engine trusts it for a second more.

    asked = visitor.post(path_of(run), decision="approve", **fields)
    assert (asked.status, "nothing was done" in asked.text) == (403, True)
    fields = hidden_fields(asked) | {"token": api.token}
    signed_in = visitor.post("/sign-in", **fields)
    assert (signed_in.status, signed_in.headers["location"]) == (307, path_of(run))
    form = visitor.post(path_of(run), **fields).text
    assert ('value="Agreed"' in form, "A &#34;b&#34;\r\nc</textarea>" in form) == (True, True)
    assert api.token not in form
    assert not api.approval(run).decisions


def test_a_vote_from_a_tab_of_an_earlier_session_comes_back(api, visitor):
    run = api.run(chain(q=ask()))
    fields = hidden_fields(visitor.get(path_of(run)))
    visitor.post("/sign-in", token=api.token)
    refusal = visitor.post(path_of(run), decision="approve", comment="Mine", **fields)
    assert refusal.status == 403
    assert "Mine</textarea>" in visitor.post(path_of(run), **hidden_fields(refusal)).text
    assert not api.approval(run).decisions


def test_another_site_cannot_fill_in_a_form(api, visitor):
    run = api.run(chain(q=ask()))
    foreign = {"sec-fetch-site": "cross-site"}
    answer = visitor.post(path_of(run), foreign, unsent="yes", comment="Theirs")
    assert (answer.status, "Theirs" in answer.text) == (403, False)


@pytest.mark.parametrize(
    ("decision", "says"), [("approve", "comment was not added"), ("reject", "was not recorded")]
)
def test_a_second_vote_says_what_became_of_it_and_shows_its_comment(api, visitor, decision, says):
    run = api.run(chain(q=ask()))
    for _ in range(2):
        assert visitor.submit(path_of(run), decision="approve", comment="First").status == 303
    second = visitor.submit(path_of(run), decision=decision, comment="Second thoughts")
    said = words_of(second.text)
    assert (says in said, "What you typed Second thoughts" in said) == (True, True)
    assert "has been recorded" not in said


def test_a_link_that_has_died_shows_what_was_typed(site, api, bob):
    run = api.run(chain(q=ask()))
    link, his = site.link("bob", run), Visitor(site.url)
    api.manage("DeleteMember", name="bob")
    until(lambda: his.get(link).status == 403)
    assert "What you typed Mine" in words_of(his.post(link, decision="reject", comment="Mine").text)


@pytest.mark.parametrize(("time", "form"), [("11:00", {}), ("09:00", {"by": "09:00:00+02:00"})])
def test_a_rejection_carries_no_defaults_that_were_left_alone(api, visitor, time, form):
    properties = {
        "by": {"type": "string", "format": "date-time", "default": "2030-07-01T09:00:00Z"},
        "note": {"type": "string", "default": ""},
    }
    run = api.run(chain(q=ask(form={"type": "object", "properties": properties})))
    # The page's script shows a default in the browser's zone.
    typed = {"field0": f"2030-07-01T{time}", "field1": "", "zone": "Europe/Rome"}
    visitor.submit(path_of(run), decision="reject", **typed)
    [vote] = api.approval(run).decisions
    assert json.loads(vote.form_json.replace("2030-07-01T", "") or "{}") == form


def test_a_rejection_carries_its_form_or_says_why_it_cannot(api, visitor):
    whole, part, empty = (api.run(chain(q=ask(form=REASON))) for _ in range(3))
    visitor.submit(path_of(whole), decision="reject", field0="Too dear")
    visitor.submit(path_of(empty), decision="reject", field0="")
    refusal = visitor.submit(path_of(part), decision="reject", field0="No")
    assert "too short" in refusal.text
    assert not api.approval(part).decisions
    assert 'value="reject_without_form"' in refusal.text
    visitor.submit(path_of(part), decision="reject_without_form", field0="No")
    forms = [
        json.loads(api.approval(run).decisions[0].form_json or "{}") for run in (whole, part, empty)
    ]
    assert forms == [{"why": "Too dear"}, {}, {}]


def test_another_member_s_link_says_as_whom_it_votes(site, api, visitor, bob):
    run = api.run(chain(q=ask()))
    page = visitor.get(link := site.link("bob", run))
    assert "signed in as ada, but this link was mailed to bob" in page.text
    assert link_to(page, "Open it as ada") == path_of(run)
    for his in (Visitor(site.url), Visitor(site.url, bob.token)):
        text = his.get(link).text
        assert ("You decide as bob." in text, "signed in as" in text) == (True, False)


def test_an_inbox_page_that_has_emptied_leads_to_the_rest(api, visitor):
    oldest, *_ = [api.run(chain(q=ask())) for _ in range(21)]
    second = link_to(visitor.get("/"), "Next page")
    assert "21 to 21 of 21" in visitor.get(second).text
    api.decide(oldest)
    page = visitor.follow(visitor.get(second))
    assert (page.text.count("<article"), "1 to 20 of 20" in page.text) == (20, True)


def test_signing_out_works_in_a_tab_of_an_earlier_session(visitor):
    assert visitor.post("/sign-out", {"sec-fetch-site": "cross-site"}).status == 403
    assert visitor.get("/").status == 200
    assert visitor.post("/sign-out", form_key="an earlier one").status == 303
    assert visitor.get("/").status == 303
