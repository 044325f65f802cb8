"""Reassigning, stand-ins and stuck approvals in the console."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.company import Company, changes, votes
from tests.support.flows import ask, chain
from tests.support.site import Visitor, hidden_fields, link_to, rows_of, words_of


@pytest.fixture
def firm(site, organisation):
    return Company(site.rig, organisation)


def test_an_admin_finds_a_stuck_approval_and_reassigns_it(site, firm):
    firm.know("bob", "eve")
    ada = Visitor(site.url, firm.ada.token)
    run = firm.ada.run(chain(q=ask("Left behind", approvers=["bob"])))
    firm.ada.run(chain(q=ask("Fine", approvers=["eve"])))
    firm.ada.manage("DeleteMember", name="bob")
    listed = ada.get("/history?stuck=on")
    assert [(row[0], row[3]) for row in rows_of(listed)] == [("Left behind", "Stuck")]
    page = ada.get(link_to(listed, "Left behind"))
    assert "bob (no longer an approver)" in words_of(page.text)
    path = link_to(page, "Reassign")
    assert Visitor(site.url, firm.eve.token).get(path).status == 403

    typed = {"off:bob": "on", "comment": "<b>Gone</b>"}
    refusal = ada.submit(path, add="ada", **typed)
    assert (refusal.status, "cannot reassign an approval to" in refusal.text) == (400, True)
    assert 'name="off:bob" checked' in refusal.text
    assert "&lt;b&gt;Gone" in refusal.text
    shown = words_of(ada.follow(ada.submit(path, add=" eve, ", **typed)).text)
    assert "has been reassigned" in shown
    assert "Taken off: bob Added: eve <b>Gone</b>" in shown
    assert changes(firm.ada.approval(run)) == [("reassigned", "bob", "eve", "ada")]
    assert rows_of(ada.get("/history?stuck=on")) == []


def test_a_reassignment_that_changes_nothing_says_so_and_keeps_its_comment(site, firm):
    firm.know("bob")
    run = firm.ada.run(chain(q=ask(approvers=["bob"])))
    path = f"/approvals/{run.waiting.approval_id}/reassign"
    answer = Visitor(site.url, firm.ada.token).submit(path, add="bob", comment="Please hurry")
    assert (answer.status, "Nothing was changed" in answer.text) == (400, True)
    assert "Please hurry</textarea>" in answer.text


def test_a_member_names_a_stand_in_who_decides_from_their_own_inbox(site, firm):
    bob, sam = (Visitor(site.url, each.token) for each in firm.know("bob", "sam"))
    run = firm.ada.run(chain(q=ask(approvers=["bob"])))
    day = datetime.now(UTC).date() + timedelta(days=2)
    for last_day, said in (
        ("", "Give a stand-in and a last day"),
        ("2020-01-01", "today or later"),
        ("9999-12-31", "within 400 days"),
    ):
        refusal = bob.submit("/stand-in", stand_in="sam", last_day=last_day)
        assert (said in refusal.text, 'value="sam"' in refusal.text) == (True, True)
    saved = bob.follow(bob.submit("/stand-in", stand_in="sam", last_day=day, zone="Asia/Tokyo"))
    assert rows_of(saved) == [["bob", "sam", f"{day} 15:00 UTC", "End now : bob"]]
    assert rows_of(sam.get("/stand-in")) == [["bob", "sam", f"{day} 15:00 UTC", ""]]
    assert sam.submit("/stand-in", end="bob").status == 403

    assert "You decide as sam, standing in for bob." in words_of(sam.get("/").text)
    sam.submit(f"/approvals/{run.waiting.approval_id}", decision="approve")
    assert rows_of(bob.get("/history"))[0][1] == "Approved sam for bob"
    assert rows_of(bob.follow(bob.submit("/stand-in", end="bob"))) == []


def test_a_vote_is_not_cast_for_another_member_than_its_page_named(site, firm):
    firm.stand_in("ann", "sam")
    firm.stand_in("carla", "sam")
    run = firm.ada.run(chain(q=ask(approvers=["ann", "carla"], quorum=2)))
    sam, path = Visitor(site.url, firm.sam.token), f"/approvals/{run.waiting.approval_id}"
    opened = sam.get("/")
    assert "standing in for ann" in opened.text
    Visitor(site.url, firm.ann.token).submit(path, decision="approve")

    typed = {"decision": "approve", "comment": "As agreed"}
    stale = sam.post(path, **hidden_fields(opened), **typed)
    assert votes(firm.ada.approval(run)) == [("ann", "")]
    for said in ("the vote of carla, not that of ann", "As agreed</textarea>"):
        assert said in stale.text
    # The second of two clicks is a repeat, and no vote for someone else.
    assert [sam.post(path, **hidden_fields(stale), **typed).status for _ in "12"] == [303, 303]
    assert votes(firm.ada.approval(run)) == [("ann", ""), ("sam", "carla")]


def test_a_stand_in_who_has_lost_the_role_is_shown_as_that(site, firm):
    firm.stand_in("ann", "sam")
    firm.save_member("sam", "viewer")
    [row] = rows_of(Visitor(site.url, firm.ann.token).get("/stand-in"))
    assert row[:2] == ["ann", "sam (no longer an approver)"]


def test_no_escalation_is_promised_to_those_who_are_taken_off_or_shut_out(site, firm):
    firm.know("ann", "bob", "eve")
    escalate = [{"after": "1d", "to": ["ada", "ann", "eve"]}, {"after": "2d", "to": ["ann"]}]
    run = firm.ada.run(chain(q=ask(approvers=["ann"], four_eyes=True, escalate=escalate)))
    assert [each.to for each in firm.reassign(run, "ann", "bob").escalations] == [["eve"]]
    page = Visitor(site.url, firm.ada.token).get(f"/approvals/{run.waiting.approval_id}")
    assert "Escalates to eve ·" in words_of(page.text)
