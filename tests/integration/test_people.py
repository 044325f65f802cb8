"""Groups, escalation, reassignment and stand-ins. The rules alone are in unit/test_panel.py."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

import ripresa
from ripresa.drawing.outline import outline
from ripresa.drawing.svg import as_svg
from ripresa.drawing.text import as_list
from ripresa.names import word
from ripresa.v1 import approval_service_pb2 as pb
from ripresa.v1.engine_service_pb2 import ValidateRequest
from tests.support.client import reason, refused, state
from tests.support.company import Company, changes, inbox, name_stand_in, votes
from tests.support.flows import ask, chain, end, graph, output
from tests.support.post import text_of
from tests.support.shell import Shell
from tests.support.site import Visitor
from tests.support.waiting import until

NOT_ELIGIBLE = ("PERMISSION_DENIED", "not_eligible")
VOTE_CAST = ("FAILED_PRECONDITION", "vote_cast")
HANDOVER_REFUSED = ("FAILED_PRECONDITION", "handover_refused")


@pytest.fixture
def firm(shared, organisation):
    return Company(shared, organisation)


def asked(firm, *approvers, **fields):
    firm.know(*(name for name in approvers if ":" not in name))
    done = end("{{ steps.q.decisions }}")
    return firm.ada.run(chain(q=ask(approvers=list(approvers), **fields), done=done))


def audited(firm, action):
    entries = firm.ada.manage("ListAuditEntries").entries
    return [(e.actor, e.subject, json.loads(e.detail_json)) for e in entries if e.action == action]


# Groups


def test_groups_are_saved_whole_listed_by_anyone_and_lose_a_deleted_member(firm):
    firm.group("finance", "eve", "bob")
    firm.group("legal", "bob")
    with refused("NOT_FOUND", "member_not_found"):
        firm.ada.manage("SaveGroup", group={"name": "legal", "members": ["eve", "nobody"]})
    with refused("INVALID_ARGUMENT", "field_invalid"):
        firm.ada.manage("SaveGroup", group={"name": "group:legal"})
    firm.ada.manage("DeleteMember", name="bob")
    firm.hire("bob")
    listed = firm.bob.manage("ListGroups").groups
    assert [(each.name, each.members) for each in listed] == [("finance", ["eve"]), ("legal", [])]
    firm.ada.manage("DeleteGroup", name="finance")
    with refused("NOT_FOUND", "group_not_found"):
        firm.eve.manage("GetGroup", name="finance")
    assert audited(firm, "SaveGroup")[1][2] == {"name": "finance", "members": ["bob", "eve"]}


def test_a_group_decides_as_it_is_at_the_moment_of_each_vote(firm):
    firm.hire("vic", "viewer")
    firm.group("finance", "bob", "eve", "vic")
    firm.group("legal", "bob")
    run = asked(firm, "group:finance", "group:legal", quorum=2)
    approval = firm.ada.approval(run)
    assert (approval.eligible, approval.groups) == (["bob", "eve"], ["finance", "legal"])
    assert (inbox(firm.bob), inbox(firm.zoe)) == ([run.id], [])
    assert firm.bob.decide(run) == firm.bob.decide(run)

    firm.group("finance", "zoe")
    assert [inbox(each) for each in firm.know("bob", "eve", "zoe")] == [[], [], [run.id]]
    with refused(*NOT_ELIGIBLE):
        firm.eve.decide(run)
    firm.zoe.decide(run)
    assert [each["member"] for each in output(firm.ada.wait(run))] == ["bob", "zoe"]
    firm.group("finance", "eve")
    assert firm.ada.approval(run).eligible == ["bob", "zoe"]


def test_a_refused_form_gives_a_member_of_a_group_no_lasting_place(firm):
    firm.group("finance", "bob", "eve")
    run = asked(firm, "group:finance", form={"type": "object", "required": ["limit"]})
    with refused("INVALID_ARGUMENT", "form_invalid"):
        firm.bob.decide(run)
    firm.group("finance", "eve")
    with refused(*NOT_ELIGIBLE):
        firm.bob.decide(run, form_json='{"limit": 1}')
    assert word(firm.eve.decide(run, form_json='{"limit": 1}'), "outcome") == "approved"


def test_groups_and_escalations_are_checked_on_save_and_when_asked(firm):
    firm.group("empty")
    escalate = [{"after": "8d", "to": ["nobody"]}, {"to": ["group:none"]}, {"after": "1d"}]
    escalate.append({"after": "2d", "to": [""]})
    flow = chain(
        q=ask(approvers=["group:empty"], quorum=5, escalate=escalate),
        tell={"notify": {"subject": "News", "to": ["group:empty"]}},
    )
    findings = firm.ada.engine.Validate(ValidateRequest(graph=flow)).findings
    assert {(each.field, word(each, "reason")) for each in findings} == {
        ("approval.approvers[0]", "not_eligible"),
        ("approval.escalate[0].after", "never_applies"),
        ("approval.escalate[0].to[0]", "member_not_found"),
        ("approval.escalate[1].after", "field_missing"),
        ("approval.escalate[1].to[0]", "group_not_found"),
        ("approval.escalate[2].to", "field_missing"),
        ("approval.escalate[3].to[0]", "value_out_of_range"),
        ("notify.to[0]", "mail_failed"),
    }
    flow = chain(q=ask(approvers=["group:{{ input }}"]))
    assert reason(firm.ada.run(flow, "empty")) == "quorum_unreachable"
    assert reason(firm.ada.run(flow, "none")) == "group_not_found"


# Escalation


def test_an_escalation_adds_deciders_to_the_same_approval_and_keeps_its_votes(firm):
    firm.group("board", "zoe")
    firm.know("ann")
    escalate = [{"after": "1d", "to": ["ann"]}, {"after": "700ms", "to": ["group:board", "bob"]}]
    run = asked(firm, "bob", "eve", quorum=2, escalate=escalate)
    firm.bob.decide(run)
    until(lambda: inbox(firm.zoe))
    approval = firm.ada.approval(run)
    assert changes(approval) == [("escalated", "", "group:board", "")]
    waited = approval.changes[0].time.ToMilliseconds() - approval.request_time.ToMilliseconds()
    assert waited >= 700
    assert [each.to for each in approval.escalations] == [["ann"]]
    assert (inbox(firm.bob), inbox(firm.eve)) == ([], [run.id])
    with refused(*NOT_ELIGIBLE):
        firm.ann.decide(run)
    settled = firm.zoe.decide(run)
    assert (votes(settled), settled.escalations) == ([("bob", ""), ("zoe", "")], [])
    assert state(firm.ada.wait(run)) == "succeeded"


def test_with_no_worker_a_vote_still_meets_the_escalation_and_the_deadline_in_order(rig):
    firm = Company(rig, engine=rig.engine())
    firm.know("bob", "zoe")
    escalate = [{"after": "1ms", "to": ["zoe"]}]
    in_time = asked(firm, "bob", escalate=escalate)
    late = asked(firm, "bob", escalate=escalate, deadline="50ms")
    time.sleep(0.1)
    assert changes(firm.zoe.decide(in_time)) == [("escalated", "", "zoe", "")]
    with refused("FAILED_PRECONDITION", "approval_settled"):
        firm.reassign(late, "bob", "zoe")
    with refused("FAILED_PRECONDITION", "approval_settled"):
        firm.zoe.decide(late)
    assert (firm.ada.approval(late).timed_out, changes(firm.ada.approval(late))) == (True, [])


def test_a_move_keeps_the_escalations_and_shuts_the_mover_out_of_groups_and_standing_in(firm):
    olga = firm.hire("olga", "operator", "approver")
    firm.group("finance", "bob", "olga")
    firm.stand_in("bob", "olga")
    firm.know("zoe")
    escalate = [{"after": "1d", "to": ["zoe"]}]
    firm.ada.save(chain(q=ask(approvers=["group:finance"], four_eyes=True, escalate=escalate)))
    run = firm.ada.run("flow")
    firm.ada.save(chain(q=ask(), done=end(1)))
    assert olga.move(run).moved
    approval = olga.approval(run)
    assert changes(approval) == [("shut_out", "olga", "", "olga")]
    assert (approval.eligible, approval.escalations[0].to, inbox(olga)) == (["bob"], ["zoe"], [])
    with refused(*NOT_ELIGIBLE):
        olga.decide(run)
    with refused(*HANDOVER_REFUSED):
        firm.reassign(run, "", "olga")


# Reassignment


def test_an_admin_unblocks_an_approval_whose_only_decider_has_left(firm):
    run = asked(firm, "bob")
    firm.ada.manage("DeleteMember", name="bob")
    assert (firm.stuck(), firm.ada.approval(run).stuck) == ([run.id], True)
    firm.know("eve")
    approval = firm.reassign(run, "bob", "eve", comment="Left\0 in May")
    assert approval == firm.reassign(run, "bob", "eve")
    assert (approval.eligible, approval.stuck, firm.stuck()) == (["eve"], False, [])
    assert (changes(approval), inbox(firm.eve)) == ([("reassigned", "bob", "eve", "ada")], [run.id])
    detail = {"from": ["bob"], "to": ["eve"], "comment": "Left\0 in May"}
    assert audited(firm, "ReassignApproval") == [("ada", approval.id, detail)]
    assert firm.eve.decide(run).changes[0].comment == "Left\0 in May"
    assert state(firm.ada.wait(run)) == "succeeded"


def test_a_reassignment_that_breaks_a_rule_changes_nothing(firm):
    firm.hire("vic", "viewer")
    firm.know("zoe")
    run = asked(firm, "bob", "eve", "ann", quorum=3)
    firm.bob.decide(run)
    before = firm.ada.approval(run)
    for remove, add, why in [
        ("eve", "ada", HANDOVER_REFUSED),
        ("eve", "vic", HANDOVER_REFUSED),
        ("vic", "zoe", HANDOVER_REFUSED),
        ("bob", "zoe", VOTE_CAST),
        ("eve", "bob", VOTE_CAST),
        ("", "bob", VOTE_CAST),
        ("eve", "ann", ("INVALID_ARGUMENT", "quorum_unreachable")),
        ("eve", "eve", ("INVALID_ARGUMENT", "field_conflict")),
        ("eve", "", ("INVALID_ARGUMENT", "field_missing")),
        ("eve", "nobody", ("NOT_FOUND", "member_not_found")),
        ("eve", "group:none", ("NOT_FOUND", "group_not_found")),
    ]:
        with refused(*why):
            firm.reassign(run, remove, add)
    assert (firm.ada.approval(run), audited(firm, "ReassignApproval")) == (before, [])


def test_of_two_admins_who_hand_on_the_same_vote_the_second_is_refused(firm):
    firm.know("ann", "zoe")
    run = asked(firm, "bob", "eve", quorum=2)
    firm.reassign(run, "bob", "ann")
    with refused(*HANDOVER_REFUSED):
        firm.reassign(run, "bob", "zoe", by=firm.hire("root", "admin"))
    assert firm.ada.approval(run).eligible == ["eve", "ann"]


def test_an_admin_gets_no_vote_from_their_own_reassignment(firm):
    firm.group("board", "ada", "zoe")
    firm.stand_in("zoe", "ada")
    run = asked(firm, "bob")
    assert firm.reassign(run, "bob", "group:board").eligible == ["zoe"]
    for each in (firm.ada, firm.bob):
        assert inbox(each) == []
        with refused(*NOT_ELIGIBLE):
            each.decide(run)
    firm.reassign(run, "", "ada", by=firm.hire("root", "admin"))
    assert votes(firm.ada.decide(run)) == [("ada", "")]


@pytest.mark.parametrize("first", ["vote", "reassignment"])
def test_of_a_vote_and_a_reassignment_that_race_only_the_first_counts(firm, first):
    firm.know("zoe")
    run = asked(firm, "bob", "eve", quorum=2)
    calls = {
        "vote": lambda: firm.bob.decide(run),
        "reassignment": lambda: firm.reassign(run, "bob", "zoe"),
    }
    won, lost = firm.race(run, calls.pop(first), *calls.values())
    won.result()
    with refused(*(VOTE_CAST if first == "vote" else NOT_ELIGIBLE)):
        lost.result()
    assert firm.ada.approval(run).eligible == (
        ["bob", "eve"] if first == "vote" else ["eve", "zoe"]
    )


# Stand-ins


def test_a_member_and_their_stand_in_share_one_vote(firm):
    hers, his = (asked(firm, "bob", "eve", quorum=2) for _ in range(2))
    firm.stand_in("bob", "sam")
    assert inbox(firm.sam) == inbox(firm.bob) == [his.id, hers.id]
    approval = firm.sam.approval(his)
    assert (approval.decidable_for, approval.stand_ins) == ("bob", {"bob": "sam"})

    firm.bob.decide(his)
    approval = firm.sam.decide(hers)
    assert (approval, approval.eligible) == (firm.sam.decide(hers), ["bob", "eve"])
    assert (votes(approval), changes(approval)) == (
        [("sam", "bob")],
        [("stood_in", "bob", "sam", "")],
    )
    for client, run in ((firm.sam, his), (firm.bob, hers)):
        assert inbox(client) == []
        with refused(*VOTE_CAST):
            client.decide(run)
    firm.eve.decide(hers)
    assert [each.get("stands_in_for") for each in output(firm.ada.wait(hers))] == ["bob", None]


@pytest.mark.parametrize("first", ["vote", "deadline"])
def test_of_a_stand_ins_vote_and_the_deadline_the_first_to_lock_the_run_wins(rig, aside, first):
    proxy, _ = rig.proxied()
    firm = Company(rig, engine=rig.engines[0])
    firm.group("finance", "bob")
    firm.stand_in("bob", "zoe")
    run = asked(firm, "group:finance", deadline="1s")
    # The vote's transaction begins in time, and stops just after it has locked the run, or before.
    trap = proxy.hold(b'"ballots":' if first == "vote" else b'[{"run_id":"%b"}]' % run.id.encode())
    vote = aside(firm.zoe.decide, run)
    trap.caught()
    until(lambda: rig.sql("SELECT deadline < now() FROM ripresa.approvals") == [(True,)])
    look = aside(firm.ada.approval, run)
    until(lambda: firm.queued_for_locks() if first == "vote" else look.done())
    trap.release()

    seen = look.result()
    if first == "vote":
        assert votes(vote.result()) == votes(seen) == [("zoe", "bob")]
        assert (word(seen, "outcome"), seen.timed_out) == ("approved", False)
    else:
        with refused("FAILED_PRECONDITION", "approval_settled"):
            vote.result()
        assert (word(seen, "outcome"), seen.timed_out) == ("rejected", True)
        assert (votes(seen), changes(seen)) == ([], [])
    assert (firm.ada.approval(run), rig.count("ballots")) == (seen, 0)


def test_of_many_who_vote_at_once_each_pair_is_counted_once(firm):
    pairs = [(f"away{n}", f"sub{n}") for n in range(4)]
    for away, stand_in in pairs:
        firm.stand_in(away, stand_in)
    firm.group("half", "away0", "away1")
    run = asked(firm, "group:half", "away2", "away3", "eve", quorum=5)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(each.decide, run) for pair in pairs for each in firm.know(*pair)]
    approval = firm.ada.approval(run)
    assert sum(not each.exception() for each in calls) == 4
    assert sorted(away or member for member, away in votes(approval)) == [a for a, _ in pairs]
    assert word(approval, "outcome") == "pending"


def test_four_eyes_shuts_out_a_stand_in_and_the_stand_in_of_one_who_is_shut_out(firm):
    author = firm.hire("ann", "author", "approver")
    firm.stand_in("bob", "ann")
    firm.stand_in("eve", "ada")
    firm.stand_in("ann", "sam")
    author.save(chain(q=ask(approvers=["ann", "bob", "eve"], four_eyes=True)))
    run = firm.ada.run("flow")
    for each in firm.know("ada", "ann", "sam"):
        assert inbox(each) == []
        with refused(*NOT_ELIGIBLE):
            each.decide(run)


def test_a_stand_in_ends_at_its_time_on_request_or_with_the_member(firm):
    run = asked(firm, "bob")

    def listed():
        found = firm.bob.approvals.ListStandIns(pb.ListStandInsRequest(involving="sam")).stand_ins
        return [each.member for each in found], inbox(firm.sam)

    def delete_and_hire_again():
        firm.ada.manage("DeleteMember", name="sam")
        firm.hire("sam")

    for ending in (
        lambda: firm.bob.approvals.EndStandIn(pb.EndStandInRequest()),
        delete_and_hire_again,
        lambda: (firm.stand_in("bob", "sam", 0.5), time.sleep(0.5)),
    ):
        firm.stand_in("bob", "sam")
        assert listed() == (["bob"], [run.id])
        ending()
        assert listed() == ([], [])
        with refused(*NOT_ELIGIBLE):
            firm.sam.decide(run)
    assert (len(audited(firm, "SaveStandIn")), audited(firm, "EndStandIn")) == (
        4,
        [("bob", "bob", {})],
    )


def test_who_may_name_whom_as_a_stand_in(firm):
    firm.hire("vic", "viewer")
    bob, _ = firm.know("bob", "sam")
    for client, stand_in, fields, why in [
        (bob, "bob", {}, HANDOVER_REFUSED),
        (bob, "vic", {}, HANDOVER_REFUSED),
        (bob, "nobody", {}, ("NOT_FOUND", "member_not_found")),
        (bob, "sam", {"seconds": -1}, ("INVALID_ARGUMENT", "value_out_of_range")),
        (bob, "sam", {"member": "ada"}, ("PERMISSION_DENIED", "permission_denied")),
        (firm.ada, "ada", {"member": "bob"}, HANDOVER_REFUSED),
    ]:
        with refused(*why):
            name_stand_in(client, stand_in, **fields)
    assert name_stand_in(firm.ada, "sam", member="bob").member == "bob"


# Stuck


def test_an_approval_is_stuck_for_as_long_as_too_few_can_decide_it(firm):
    firm.group("finance", "bob", "ada")
    firm.group("legal", "zoe")
    firm.know("eve")
    runs = {
        "role": asked(firm, "eve"),
        "quorum": asked(firm, "eve", "zoe", quorum=2),
        "voted": asked(firm, "eve", "zoe", quorum=2),
        "another": asked(firm, "eve", "zoe"),
        "escalates": asked(firm, "eve", escalate=[{"after": "1d", "to": ["zoe"]}]),
        "only the starter": asked(firm, "group:finance", four_eyes=True),
        "the starter": asked(firm, "group:finance"),
        "a group's quorum": asked(firm, "group:finance", quorum=2),
        "deleted": asked(firm, "group:legal"),
        "cancelled": asked(firm, "eve"),
    }
    firm.eve.decide(runs["voted"])
    firm.ada.cancel(runs["cancelled"])

    def stuck():
        found = firm.stuck(page_size=2)
        assert found == [each.run_id for each in firm.ada.list_approvals() if each.stuck]
        return [name for name, run in runs.items() if run.id in found]

    assert stuck() == []
    firm.save_member("eve", "viewer")
    firm.group("finance", "ada")
    firm.ada.manage("DeleteGroup", name="legal")
    assert stuck() == ["role", "quorum", "only the starter", "a group's quorum", "deleted"]
    firm.save_member("eve")
    firm.group("finance", "zoe")
    assert stuck() == ["a group's quorum", "deleted"]


def test_a_member_who_is_deleted_and_made_again_finds_what_they_can_decide(firm):
    run = asked(firm, "bob")
    firm.ada.manage("DeleteMember", name="bob")
    firm.hire("bob")
    assert (firm.stuck(), firm.bob.approval(run).decidable_for) == ([], "bob")
    assert inbox(firm.bob) == [run.id]


def test_a_list_goes_on_past_thousands_that_do_not_fit(shared, firm):
    firm.group("finance", "bob", "eve")
    oldest = asked(firm, "bob", "ann", quorum=2)
    firm.ada.manage("DeleteMember", name="ann")
    firm.reassign(run := asked(firm, "group:finance"), "bob", "eve")
    id = run.waiting.approval_id
    copy = f"('{id[:24]}' || lpad(to_hex(n), 12, '0'))::uuid"
    shared.multiply("approvals", 2_100, f"id = '{id}'", id=copy)
    shared.multiply("ballots", 2_100, f"approval_id = '{id}' AND member ~ ':'", approval_id=copy)
    first = firm.ada.approvals.ListApprovals(pb.ListApprovalsRequest(stuck=True))
    assert (first.approvals, bool(first.next_page_token)) == ([], True)
    assert firm.stuck() == inbox(firm.bob) == [oldest.id]


# Mail


def test_each_who_comes_to_have_a_vote_is_mailed_once_with_a_link_that_works(site, organisation):
    firm = Company(site.rig, organisation)
    firm.group("finance", "bob")
    firm.know("zoe", "ann")
    tell = {"notify": {"subject": organisation, "to": ["group:finance", "bob"]}}
    question = ask(approvers=["group:finance"], escalate=[{"after": "300ms", "to": ["zoe"]}])
    run = firm.ada.run(chain(q=question, tell=tell))
    site.link("zoe", run)
    firm.group("finance", "bob", "eve")
    site.link("eve", run)
    firm.reassign(run, "zoe", "ann")
    site.link("ann", run)
    firm.stand_in("bob", "sam")
    link = site.link("sam", run)

    mails = [mail for mail in site.office.mails if run.waiting.approval_id in text_of(mail)]
    assert [to[:3] for mail in mails for to in mail.recipients] == [
        "bob",
        "zoe",
        "eve",
        "ann",
        "sam",
    ]
    assert ["stand-in for bob" in text_of(mail) for mail in mails] == [False] * 4 + [True]
    taken_off = Visitor(site.url).post(site.link("zoe", run), decision="approve")
    assert "zoe is not among those who were asked" in taken_off.text
    Visitor(site.url).post(link, decision="approve")
    assert state(firm.ada.wait(run)) == "succeeded"
    assert votes(firm.ada.approval(run)) == [("sam", "bob")]
    [told] = [mail for mail in site.office.mails if mail["subject"] == organisation]
    assert told.recipients == ["bob@example.com", "eve@example.com"]


def test_a_member_who_is_asked_again_gets_a_mail_that_is_not_taken_for_a_repeat(site, organisation):
    firm = Company(site.rig, organisation)
    firm.know("sam")
    run = asked(firm, "ann")
    site.link("ann", run)
    firm.reassign(run, "ann", "sam")
    site.link("sam", run)
    firm.reassign(run, "sam", "ann")

    def mails():
        return [mail for mail in site.office.mails if run.waiting.approval_id in text_of(mail)]

    until(lambda: len(mails()) == 3)
    assert len({mail["message-id"] for mail in mails()}) == 3


def test_reminders_go_only_to_those_who_still_have_a_vote(site, organisation):
    firm = Company(site.rig, organisation)
    firm.group("finance", "ann", "bob", "eve", "zoe")
    firm.stand_in("ann", "sam")
    firm.stand_in("zoe", "tom")
    run = asked(firm, "group:finance", quorum=2, remind_every="1s")
    firm.ann.decide(run)
    firm.group("finance", "ann", "eve", "zoe")
    firm.zoe.approvals.EndStandIn(pb.EndStandInRequest())

    def addressees():
        mails = (mail for mail in site.office.mails if run.waiting.approval_id in text_of(mail))
        return [mail.recipients[0][:3] for mail in mails]

    # A round goes by name, so zoe's mail ends it. The first may have begun before the changes.
    seen = len(addressees())
    until(lambda: addressees()[seen:].count("zoe") >= 2)
    assert " ".join(addressees()[seen:]).split("zoe")[1].split() == ["eve"]
    firm.ada.cancel(run)


def test_a_mail_to_a_group_in_which_nobody_has_an_address_fails(site, organisation):
    firm = Company(site.rig, organisation)
    firm.group("quiet", "ada")
    run = firm.ada.run(chain(tell={"notify": {"subject": "News", "to": ["group:quiet"]}}))
    assert (reason(run), "nobody in the group" in run.failure.message) == ("mail_failed", True)


def test_a_branch_mails_the_stand_in_of_an_approver_who_has_no_address(site, organisation):
    firm = Company(site.rig, organisation)
    firm.stand_in("ada", "sam")
    firm.know("zoe")
    first = ask(approvers=["ada"], escalate=[{"after": "200ms", "to": ["zoe"]}])
    flow = graph(
        "start>both both.branch>a both.branch>b",
        both={"parallel": {}},
        a=first,
        b=ask(approvers=["ada"]),
    )
    run = firm.ada.run(flow)
    for wait in run.waits:
        run.waiting.CopyFrom(wait)
        assert site.link("sam", run)
        assert wait.node_id == "b" or site.link("zoe", run)


def test_a_decision_rewrites_none_of_the_runs_other_approvals(site, organisation):
    firm, rig = Company(site.rig, organisation), site.rig
    firm.group("finance", "bob", "eve")
    each = {"foreach": {"items": "[1, 2, 3]", "concurrency": 3}}
    run = firm.ada.run(
        graph("start>each each.body>q", each=each, q=ask(approvers=["group:finance"]))
    )

    def pending_once_parked():
        """By id, the transaction that last wrote each."""
        until(lambda: (row := rig.row(run)).state == "waiting" and row.due_in > 3_600)
        query = "SELECT id, xmin::text FROM ripresa.approvals WHERE run_id = %s AND votes = 0"
        return dict(rig.sql(query, run.id))

    before = pending_once_parked()
    firm.bob.decide(run)
    after = pending_once_parked()
    assert len(after) == 2
    assert after.items() < before.items()


# The clients


def test_the_command_line_unblocks_an_approval_and_shows_its_record(shared, firm, tmp_path):
    shell = Shell(tmp_path, address=shared.engines[0].address, token=firm.ada.token)
    firm.know("bob", "eve", "sam")
    assert shell("admin", "save-group", "finance", "bob") == "saved finance: bob\n"
    run = asked(firm, "group:finance")
    id = run.waiting.approval_id
    shell("admin", "delete-group", "finance")
    assert f"ripresa reassign {id} --to NAME" in shell("approvals", "--stuck")
    assert "sam stands in for eve" in shell("stand-in", "sam", "--until", "1d", "--for", "eve")
    printed = shell("reassign", id, "--from", "group:finance", "--to", "eve", "--comment", "Gone")
    assert "from eve (or sam), until" in printed
    firm.sam.decide(run)
    record = [line.split("Z  ")[1] for line in shell("approvals", "--all").splitlines()[1:]]
    assert record == ["ada took off group:finance and added eve  Gone", "sam for eve: approve"]


def test_drawings_say_when_an_approval_escalates():
    def drawn(after):
        boxes = outline(chain(q=ask(escalate=[{"after": after, "to": ["zoe"]}])))
        return "".join(as_list(boxes)), "".join(as_svg(boxes))

    assert all("escalates after 2d" in each for each in drawn("2d"))
    assert all("escalates" in each and "input" not in each for each in drawn("{{ input }}"))


def test_the_python_client_names_a_stand_in_and_reassigns(shared, firm):
    firm.know("eve", "sam")
    run = asked(firm, "bob", escalate=[{"after": "1d", "to": ["ada"]}])
    with ripresa.Client(shared.engines[0].address, firm.ada.token) as client:
        tomorrow = datetime.now(UTC) + timedelta(days=1)
        saved = client.save_stand_in("sam", tomorrow, member="eve")
        assert (saved.until_time, list(client.stand_ins())) == (tomorrow, [saved])
        approval = client.reassign(run.waiting.approval_id, remove="bob", add=["eve"])
        assert (approval.stand_ins, approval.escalations[0].to) == ({"eve": "sam"}, ["ada"])
        assert [(each.kind, each.removed) for each in approval.changes] == [("reassigned", ["bob"])]
        client.end_stand_in(member="eve")
        assert list(client.stand_ins()) == list(client.approvals(stuck=True)) == []
