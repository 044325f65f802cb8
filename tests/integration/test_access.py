import time

import grpc
import pytest
from google.protobuf import message_factory

from engine_service.api.access import ROLES
from engine_service.server import HANDLERS
from ripresa.v1.engine_service_pb2 import AbandonRequest
from ripresa_cli.connection import open_channel, reason_of
from tests.support.client import refused, state
from tests.support.flows import ask, chain

METHODS = [method for service in HANDLERS for method in service.methods]
READ = {"Validate", "GetFlow", "GetRun", "WaitRun", "ListSteps", "GetApproval"}
MAY_CALL = {
    "viewer": READ,
    "starter": READ | {"Run"},
    "author": READ | {"Run", "SaveFlow"},
    "operator": READ | {"Resume", "Abandon"},
    "approver": READ | {"Decide"},
    "admin": READ | {"Run", "SaveFlow", "Resume", "Abandon"},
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


@pytest.mark.parametrize("role", [*ROLES, "worker"])
def test_every_rpc_against_every_role(shared, organisation, role):
    token = shared.worker_token if role == "worker" else shared.token(role, [role], organisation)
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


def test_another_organisations_things_are_not_found(shared, client, organisation):
    stranger = shared.client(organisation=f"not-{organisation}")
    client.save(chain(q=ask()))
    run = client.run("flow", request_id="r")
    before = shared.row(run).epoch
    with refused("NOT_FOUND", "flow_not_found"):
        stranger.run("flow", request_id="r")
    for call in (stranger.get, stranger.wait, stranger.visits):
        with refused("NOT_FOUND", "run_not_found"):
            call(run)
    for call in (stranger.approval, stranger.decide):
        with refused("NOT_FOUND", "approval_not_found"):
            call(run)
    assert stranger.resume(run) == ["not_found"]
    assert stranger.engine.Abandon(AbandonRequest(run_ids=[run.id])).run_ids == []
    assert stranger.start(chain(), request_id="r").started
    assert (state(client.get(run)), shared.row(run).epoch) == ("waiting", before)


def test_a_token_is_stored_hashed_and_stops_within_a_second_of_being_revoked(shared, organisation):
    client = shared.client(token=(token := shared.token(organisation=organisation)))
    run = client.run(chain())
    assert token[4:] not in str(shared.sql("SELECT * FROM ripresa.tokens"))
    shared.sql(
        "UPDATE ripresa.tokens SET revoked_at = now() WHERE hash = sha256(%s)", token.encode()
    )
    time.sleep(1)
    with refused("UNAUTHENTICATED", "token_invalid"):
        client.get(run)
