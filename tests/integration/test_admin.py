import time

import grpc
import pytest

from ripresa.names import word
from ripresa.v1.run_service_pb2 import WaitRunRequest, WatchRunRequest
from tests.support.client import reason, refused
from tests.support.flows import ask, chain
from tests.support.waiting import until


def enrol(client, name, *roles, **token):
    client.manage(
        "SaveMember", member={"name": name, "roles": [f"ROLE_{each.upper()}" for each in roles]}
    )
    return client.manage("CreateToken", member=name, **token)


def stops_working(client):
    def is_refused():
        try:
            client.list_runs()
        except grpc.RpcError as error:
            return error.code() == grpc.StatusCode.UNAUTHENTICATED

    return until(is_refused)


def test_the_owner_creates_an_organisation_that_its_admin_then_runs(shared, organisation):
    owner = shared.client(token=shared.owner_token)
    admin = shared.client(
        token=owner.manage("CreateOrganisation", name=organisation, admin="root").secret
    )
    with refused("ALREADY_EXISTS", "organisation_exists"):
        owner.manage("CreateOrganisation", name=organisation, admin="eve")
    enrol(admin, "bob", "viewer")
    assert [each.name for each in admin.manage("ListMembers").members] == ["bob", "root"]
    assert organisation in owner.manage("ListOrganisations", page_token=organisation[:-1]).names
    worker = shared.client(token=owner.manage("CreateToken").secret)
    assert worker.resume(admin.run(chain())) == ["ended"]
    assert {each.member for each in owner.manage("ListTokens").tokens} == {"worker", "owner"}


def test_a_token_is_shown_once_stored_hashed_and_stops_within_a_second_of_its_revocation(
    shared, client
):
    made = enrol(client, "bob", "viewer")
    bob = shared.client(token=made.secret)
    assert bob.list_runs() == []
    assert (made.token.expire_time.ToDatetime() - made.token.create_time.ToDatetime()).days == 90
    kept = [shared.sql(f"SELECT * FROM ripresa.{table}") for table in ("tokens", "audit")]
    assert made.secret[4:] not in f"{kept} {client.manage('ListTokens')}"
    client.manage("RevokeToken", token_id=made.token.id)
    time.sleep(1)
    with refused("UNAUTHENTICATED", "token_invalid"):
        bob.list_runs()


def test_a_token_stops_when_it_expires_or_its_member_is_deleted(shared, client):
    brief = shared.client(token=enrol(client, "bob", "viewer", lifetime="2s").secret)
    lasting = shared.client(token=enrol(client, "eve", "viewer", lifetime="never").secret)
    assert (brief.list_runs(), stops_working(brief), lasting.list_runs()) == ([], True, [])
    client.manage("DeleteMember", name="eve")
    enrol(client, "eve", "viewer")
    assert stops_working(lasting)


def test_a_member_who_loses_the_role_can_no_longer_decide(shared, client):
    bob = shared.client(token=enrol(client, "bob", "approver").secret)
    run = client.run(chain(q=ask()))
    enrol(client, "bob", "viewer")
    with refused("PERMISSION_DENIED", "permission_denied"):
        bob.decide(run)


def test_the_last_admin_cannot_be_removed(client):
    with refused("FAILED_PRECONDITION", "last_admin"):
        client.manage("DeleteMember", name="ada")
    with refused("FAILED_PRECONDITION", "last_admin"):
        enrol(client, "ada", "viewer")
    assert len(client.manage("GetMember", name="ada").member.roles) == 6


@pytest.mark.parametrize(
    "member",
    [
        {"name": "two words"},
        {"name": "bob", "email": "a@b\r\nBcc: c@d"},
        {"name": "bob", "email": "a@b, c@d"},
        {"name": "bob", "locale": "tlh"},
        {"name": "bob", "roles": [0]},
    ],
)
def test_a_member_that_makes_no_sense_changes_nothing(client, member):
    with refused("INVALID_ARGUMENT", "field_invalid"):
        client.manage("SaveMember", member=member)
    assert len(client.manage("ListMembers").members) == 1


def test_acting_for_a_member_needs_a_grant_and_gives_no_new_rights(shared, client):
    enrol(client, "bob", "starter", "approver")
    client.save(chain(q=ask()))

    def backend(name, **grants):
        token = enrol(client, "backend", "starter", "approver", **grants).secret
        return shared.client(token=token, headers={"ripresa_act_for": name})

    with refused("PERMISSION_DENIED", "permission_denied"):
        backend("bob").run("flow")
    with refused("NOT_FOUND", "member_not_found"):
        backend("", may_act_for=True).run("flow")
    with refused("PERMISSION_DENIED", "permission_denied"):
        backend("ada", may_act_for=True).manage("ListTokens")
    run = backend("bob", may_act_for=True).run("flow")
    assert (run.started_by, run.started_via) == ("bob", "backend")
    with refused("PERMISSION_DENIED", "permission_denied"):
        backend("bob", may_act_for=True).decide(run)
    approval = backend("bob", may_decide_for=True).decide(run)
    assert [(vote.member, vote.via) for vote in approval.decisions] == [("bob", "backend")]
    assert (word(approval, "outcome"), approval.requested_via) == ("approved", "backend")


def test_a_backend_cannot_get_round_four_eyes_by_starting_for_someone_else(shared, client):
    enrol(client, "bob", "starter")
    client.save(chain(q=ask(four_eyes=True)))
    token = enrol(client, "backend", "starter", "approver", may_act_for=True).secret
    run = shared.client(token=token, headers={"ripresa_act_for": "bob"}).run("flow")
    assert reason(run) == "quorum_unreachable"


def test_the_audit_log_holds_each_change_that_was_made_and_no_other(client):
    token_id = enrol(client, "bob", "viewer").token.id
    client.save(chain(q=ask()))
    client.cancel(run := client.run("flow"))
    with refused("FAILED_PRECONDITION", "last_admin"):
        client.manage("DeleteMember", name="ada")
    first = client.manage("ListAuditEntries", page_size=3)
    rest = client.manage("ListAuditEntries", page_token=first.next_page_token)
    assert [
        (each.actor, each.action, each.subject) for each in [*first.entries, rest.entries[0]]
    ] == [
        ("ada", "CancelRun", run.id),
        ("ada", "SaveFlow", "flow"),
        ("ada", "CreateToken", token_id),
        ("ada", "SaveMember", "bob"),
    ]


def test_a_wait_that_outlives_its_token_is_told_nothing(shared, client):
    bob = shared.client(token=enrol(client, "bob", "viewer").secret)
    run = client.run(chain(q=ask()))
    waiting, watching = (
        bob.runs.WaitRun.future(WaitRunRequest(run_id=run.id)),
        bob.runs.WatchRun(WatchRunRequest(run_id=run.id)),
    )
    next(watching)
    client.manage("DeleteMember", name="bob")
    time.sleep(1)
    client.decide(run)
    for outcome in (waiting.result, lambda: next(watching)):
        with refused("UNAUTHENTICATED", "token_invalid"):
            outcome()
