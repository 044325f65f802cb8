"""Who can decide, how many must, and the record of it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest

from ripresa.names import word
from ripresa.v1.flow_service_pb2 import DeleteFlowRequest
from tests.support.client import reason, refused, state
from tests.support.flows import ask, call, chain, end, output

FORM = {"type": "object", "required": ["limit"], "properties": {"limit": {"type": "integer"}}}


@pytest.fixture
def member(shared, organisation):
    return lambda name, *roles: shared.client(
        member=name, roles=roles or ["approver"], organisation=organisation
    )


def test_a_quorum_needs_that_many_members_each_counted_once(client, member):
    bob, eve = member("bob"), member("eve")
    run = client.run(chain(q=ask(quorum=2), done=end("{{ steps.q.decisions | map('member') }}")))
    first = bob.decide(run)
    assert (word(first, "outcome"), bob.decide(run)) == ("pending", first)
    with refused("FAILED_PRECONDITION", "vote_cast"):
        bob.decide(run, "reject")
    assert client.resume(run) == ["parked"]
    assert word(eve.decide(run), "outcome") == "approved"
    assert output(client.wait(run)) == ["bob", "eve"]
    with refused("FAILED_PRECONDITION", "approval_settled"):
        client.decide(run)


def test_one_rejection_settles_a_quorum(client, member):
    bob, eve = member("bob"), member("eve")
    run = client.run(chain(q=ask(quorum=3)))
    bob.decide(run)
    eve.decide(run, "reject")
    ended = client.wait(run)
    assert (reason(ended), ended.failure.message) == ("approval_rejected", "rejected by eve")


def test_votes_cast_at_once_all_count_up_to_the_quorum(client, member):
    members = [member(f"m{n}") for n in range(8)]
    run = client.run(chain(q=ask(quorum=5)))
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(each.decide, run) for each in members]
    counted = {f"m{n}" for n, each in enumerate(calls) if not each.exception()}
    assert (len(counted), state(client.wait(run))) == (5, "succeeded")
    assert {vote.member for vote in client.approval(run).decisions} == counted


def test_only_the_named_who_hold_the_role_can_decide(client, member):
    bob, eve, _ = member("bob"), member("eve"), member("vic", "viewer")
    run = client.run(chain(q=ask(approvers=["vic", "{{ input.managers }}"])), {"managers": ["bob"]})
    assert client.approval(run).eligible == ["bob"]
    with refused("PERMISSION_DENIED", "not_eligible"):
        eve.decide(run)
    assert word(bob.decide(run), "outcome") == "approved"


def test_an_approver_who_is_not_a_member_is_named(client):
    with refused("INVALID_ARGUMENT", "member_not_found") as seen:
        client.save(chain(q=ask(approvers=["ada", "nobody"])))
    assert "approval.approvers[1]: no member `nobody`" in seen.message
    assert (
        reason(client.run(chain(q=ask(approvers=["{{ input }}"])), "nobody")) == "member_not_found"
    )
    assert client.list_approvals() == []


@pytest.mark.parametrize(
    "fields", [{"quorum": 2}, {"four_eyes": True}, {"approvers": ["{{ [] }}"]}]
)
def test_a_quorum_that_cannot_be_reached_fails_the_node(client, fields):
    assert reason(client.run(chain(q=ask(**fields)))) == "quorum_unreachable"
    assert client.list_approvals() == []


def test_four_eyes_shuts_out_the_author_and_the_starter_of_the_root_run(client, member):
    starter, third = member("sam", "starter", "approver"), member("tess")
    client.save(chain("inner", q=ask(four_eyes=True)))
    member("otto", "author").save(chain("outer", inner=call("inner")))
    root = starter.run("outer")
    [run] = client.list_runs(parent_run_id=root.id)
    for involved in (client, starter):
        with refused("PERMISSION_DENIED", "not_eligible"):
            involved.decide(run)
    assert third.decide(run).requested_by == "sam"
    assert state(client.wait(root)) == "succeeded"


def test_a_form_is_checked_and_reaches_the_flow(client):
    run = client.run(chain(q=ask(form=FORM), done=end("{{ steps.q.decisions[0].form }}")))
    for form in ("", '{"limit": "high"}'):
        with refused("INVALID_ARGUMENT", "form_invalid") as seen:
            client.decide(run, form_json=form)
        assert "limit" in seen.message
    with refused("INVALID_ARGUMENT", "payload_too_large"):
        client.decide(run, form_json=json.dumps("x" * 20_000))
    assert (client.approval(run).decisions, json.loads(client.approval(run).form_json)) == (
        [],
        FORM,
    )
    client.decide(run, form_json='{"limit": 9007199254740993}')
    assert output(client.wait(run)) == {"limit": 9007199254740993}
    with refused("FAILED_PRECONDITION", "approval_settled"):
        client.decide(run, form_json='{"limit": 5}')


def test_a_long_comment_and_form_are_read_back_whole(client):
    run = client.run(chain(q=ask(form=FORM)))
    comment, form = "perché\0\n" * 500, json.dumps({"limit": 1, "note": "é" * 500})
    cast = client.decide(run, comment=comment, form_json=form)
    [vote] = client.approval(run).decisions
    assert (vote.comment, vote.form_json, [vote]) == (comment, form, cast.decisions)
    assert client.decide(run, comment=comment, form_json=form) == cast


def test_a_rejection_needs_no_form_and_an_approval_without_one_takes_none(client):
    assert (
        word(client.decide(client.run(chain(q=ask(form=FORM))), "reject"), "outcome") == "rejected"
    )
    with refused("INVALID_ARGUMENT", "form_invalid"):
        client.decide(client.run(chain(q=ask())), form_json='{"limit": 1}')


def test_the_inbox_holds_what_the_member_can_decide_now(client, member):
    bob, viewer = member("bob"), member("vic", "viewer")
    asked = {
        "open": ask("open"),
        "for ada": ask("for ada", approvers=["ada"]),
        "half": ask("half", quorum=2),
        "decided": ask("decided"),
        "cancelled": ask("cancelled"),
        "late": ask("late", deadline="1ms"),
    }
    runs = {title: client.run(chain(q=node)) for title, node in asked.items()}
    bob.decide(runs["half"])
    client.decide(runs["decided"])
    client.cancel(runs["cancelled"])

    def inbox(whose):
        return [each.title for each in whose.list_approvals(decidable=True, page_size=2)]

    assert [inbox(each) for each in (client, bob, viewer)] == [
        ["half", "for ada", "open"],
        ["open"],
        [],
    ]


def test_the_history_by_member_date_outcome_and_run(client, member):
    bob = member("bob")
    runs = [client.run(chain(q=ask(str(n)))) for n in range(4)]
    bob.decide(runs[2], "reject")
    between = datetime.now(UTC)
    time.sleep(0.05)  # The engine's reading of the database's clock may be a little behind.
    bob.decide(runs[0])
    client.decide(runs[1])

    def titles(**filters):
        return "".join(each.title for each in client.list_approvals(page_size=1, **filters))

    assert (titles(), titles(decided_by="bob"), titles(run_id=runs[1].id)) == ("3210", "02", "1")
    assert titles(decided_by="bob", from_time=between) == "0"
    assert titles(decided_by="bob", to_time=between) == "2"
    assert (titles(from_time=between), titles(to_time=between)) == ("", "3210")
    assert titles(outcomes=["APPROVAL_OUTCOME_PENDING", "APPROVAL_OUTCOME_REJECTED"]) == "32"


def test_the_record_outlives_its_run_flow_and_members_and_cannot_be_changed(shared, client, member):
    bob = member("bob")
    client.save(chain(q=ask(description="all of it", form=FORM)))
    settled = bob.decide(run := client.run("flow"), comment="fine", form_json='{"limit":1}')
    client.wait(run)
    client.delete(run)
    client.flows.DeleteFlow(DeleteFlowRequest(name="flow"))
    client.manage("DeleteMember", name="bob")
    assert client.list_approvals(decided_by="bob") == [settled]
    for statement in (
        "UPDATE ripresa.approvals SET outcome = 'rejected' WHERE id = %s",
        "DELETE FROM ripresa.approvals WHERE id = %s",
        "UPDATE ripresa.votes SET member = 'eve' WHERE approval_id = %s",
    ):
        with pytest.raises(psycopg.errors.RaiseException, match="is a record"):
            shared.sql(statement, settled.id)
