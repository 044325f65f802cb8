import itertools

import grpc
import pytest
from google.protobuf import message_factory

from engine_service.api.access import ROLES
from engine_service.server import HANDLERS
from tests.support.client import open_channel, reason_of, refused
from tests.support.flows import ask, chain, trigger

OPEN = {"GetProvider", "BeginSignIn", "FinishSignIn", "ChooseOrganisation", "EndSession"}
METHODS = [method for service in HANDLERS for method in service.methods if method.name not in OPEN]
READ = {"Validate", "GetFlow", "ListFlows", "ListFlowVersions", "GetApproval", "ListApprovals"}
READ |= {"Batch", "BatchStream", "ListPeople", "GetGroup", "ListGroups", "ListStandIns"}
READ |= {"GetCaller", "GetRun", "WaitRun", "WatchRun", "ListRuns", "ListSteps", "ListTicks"}
READ |= {"ListKeptSignals", "CreateSession"}
START = {"Run", "SignalRun", "FireEvent"}
AUTHOR = {"Simulate", "SaveFlow", "DeleteFlow", "ListConnections", "ListWebhooks", "ListDeliveries"}
OPERATE = {"Resume", "Abandon", "CancelRun", "RetryRun", "MoveRun", "UndoRun", "DeleteRun"}
OPERATE |= {"PauseFlow", "UnpauseFlow", "BackfillFlow"}
TOKENS = {"CreateToken", "ListTokens", "RevokeToken", "ListAuditEntries"}
MANAGE = {"SaveMember", "GetMember", "ListMembers", "DeleteMember", "SaveGroup", "DeleteGroup"}
MANAGE |= {"SaveConnection", "DeleteConnection", "SaveWebhook", "DeleteWebhook"}
STAND_IN = {"SaveStandIn", "EndStandIn"}
MANAGE |= STAND_IN | {"ReassignApproval"}
MANAGE |= {"LinkIdentity", "ListIdentities", "UnlinkIdentity"}
MAY_CALL = {
    "viewer": READ,
    "starter": READ | START,
    "author": READ | START | AUTHOR,
    "operator": READ | OPERATE | {"ListDeliveries"},
    "approver": READ | STAND_IN | {"Decide"},
    "admin": READ | START | AUTHOR | OPERATE | TOKENS | MANAGE,
    "owner": TOKENS | {"CreateOrganisation", "ListOrganisations"},
    "worker": {"Resume", "Abandon"},
}


def reasons(rig, authorization):
    """Calls every RPC with an empty request."""
    metadata, found = [("authorization", authorization)] if authorization else [], {}
    with open_channel(rig.engines[0].address) as channel:
        for method in METHODS:
            request = message_factory.GetMessageClass(method.input_type)().SerializeToString()
            call = channel.unary_stream(f"/{method.containing_service.full_name}/{method.name}")
            try:
                list(call(request, metadata=metadata))
                found[method.name] = ""
            except grpc.RpcError as error:
                found[method.name] = reason_of(error)
    return found


@pytest.mark.parametrize("role", [*ROLES, "worker", "owner"])
def test_every_rpc_against_every_role(shared, organisation, role):
    token = (
        shared.token(role, [role], organisation)
        if role in ROLES
        else getattr(shared, f"{role}_token")
    )
    found = reasons(shared, f"Bearer {token}")
    assert {name for name, why in found.items() if why != "permission_denied"} == MAY_CALL[role]
    assert "internal" not in found.values()


@pytest.mark.parametrize(
    ("authorization", "why"),
    [("", "token_missing"), ("Basic abc", "token_missing"), ("Bearer rip_x", "token_invalid")],
)
def test_every_rpc_needs_a_token(shared, authorization, why):
    assert set(reasons(shared, authorization).values()) == {why}


def test_inline_graphs_are_for_authors_and_continuations_for_operators(
    shared, client, organisation
):
    starter = shared.client(member="backend", roles=["starter"], organisation=organisation)
    client.save(chain(q=ask()))
    run = starter.run("flow")
    with refused("PERMISSION_DENIED", "permission_denied"):
        starter.run(chain())
    with refused("PERMISSION_DENIED", "permission_denied"):
        starter.get(run, include_continuation=True)


def test_every_rpc_with_another_organisations_token_finds_and_changes_nothing(
    shared, client, organisation
):
    """Each request gets, in every field that it has, the name of something of ours."""
    secret = f"ours-{organisation}"
    client.save(chain(secret, start=trigger(key=secret, event=secret), q=ask(secret)))
    run = client.run(secret, request_id=secret)
    client.manage("SaveMember", member={"name": secret, "roles": ["ROLE_VIEWER"]})
    client.manage("SaveConnection", name=secret, origin="http://127.0.0.1")
    token_id = client.manage("CreateToken", member=secret).token.id
    by_id = {"run_id": run.id, "run_ids": [run.id], "parent_run_id": run.id, "token_id": token_id}
    by_id |= {"approval_id": run.waiting.approval_id, "decision": "DECISION_APPROVE"}
    by_name = dict.fromkeys(["flow", "key", "name", "event", "member"], secret)

    def ours():
        tables = "runs waits approvals signals flows members tokens connections audit"
        where = "organisation_id = (SELECT id FROM ripresa.organisations WHERE name = %s)"
        return [
            shared.sql(f"SELECT * FROM ripresa.{table} WHERE {where}", organisation)
            for table in tables.split()
        ]

    before, found = ours(), set()
    metadata = [("authorization", f"Bearer {shared.token(organisation=f'not-{organisation}')}")]
    with open_channel(shared.engines[0].address) as channel:
        for method, values in itertools.product(METHODS, [by_id | {"name": secret}, by_name]):
            fields = method.input_type.fields_by_name
            given = {
                name: values[name]
                for name in values
                if name in fields and not fields[name].message_type
            }
            request = message_factory.GetMessageClass(method.input_type)(**given)
            call = channel.unary_stream(f"/{method.containing_service.full_name}/{method.name}")
            try:
                replies = b"".join(call(request.SerializeToString(), metadata=metadata))
                assert secret.encode() not in replies, method.name
            except grpc.RpcError as error:
                found.add(error.code().name)
    assert found == {"NOT_FOUND", "INVALID_ARGUMENT", "PERMISSION_DENIED"}
    assert ours() == before


def test_a_request_id_belongs_to_one_organisation(shared, client, organisation):
    stranger = shared.client(organisation=f"not-{organisation}")
    assert [each.start(chain(), request_id="r").started for each in (client, stranger)] == [
        True
    ] * 2
