"""A key that is wrong or missing is the installation's fault, and never a node's."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from engine_service.store.vault import new_key
from ripresa_cli.local.stack import wait_until_listening
from tests.support.client import state
from tests.support.flows import chain, end, graph, listen, output, post
from tests.support.waiting import until

BEARER = {"authorization": "Bearer 0123456789"}


def health(engine):
    with grpc.insecure_channel(engine.address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return answer.ServingStatus.Name(answer.status)


def order(url, connection):
    charge = post(url, connection=connection, at_most_once=True)
    wires = "start>charge charge>paid charge.error>cancel"
    return graph(wires, charge=charge, paid=end("paid"), cancel=end("cancelled"))


@pytest.mark.parametrize("keys", ["", new_key()], ids=["missing", "wrong"])
def test_an_engine_without_the_key_says_so_and_leaves_its_runs_to_one_that_has_it(rig, mock, keys):
    rig.settings["claim_seconds"], server = 2, mock.endpoint()
    good = rig.client(rig.engine())
    good.manage("SaveConnection", name="pay", origin=mock.origin, credentials=BEARER)
    wait_until_listening((engine := rig.engine(secret_keys=keys, wait=False)).address, engine)
    assert health(engine) == "NOT_SERVING"
    assert "RIPRESA_SECRET_KEYS" in engine.log.read_text()

    run = (bad := rig.client(engine)).run(order(server.url, "pay"))
    assert (state(run), run.waiting.attempts, server.calls) == ("waiting", 0, [])
    assert "RIPRESA_SECRET_KEYS" in run.waiting.last_error
    assert bad.resume(run) == ["unavailable"]
    rig.worker()
    assert (output(good.wait(run)), len(server.calls)) == ("paid", 1)


def test_a_connection_under_a_lost_key_holds_up_only_its_own_runs_until_it_is_saved_again(
    rig, mock
):
    client, server = rig.up(claim_seconds=2), mock.endpoint()
    lost = rig.client(rig.engine(secret_keys=new_key()))
    client.manage("SaveConnection", name="kept", origin=mock.origin, credentials=BEARER)
    lost.manage("SaveConnection", name="lost", origin=mock.origin, credentials=BEARER)
    held_up = client.run(order(server.url, "lost"))
    # Through more tries than a run has attempts.
    until(lambda: rig.row(held_up).commits > 6)
    assert (health(rig.engines[0]), rig.row(held_up).attempts) == ("SERVING", 0)
    client.signal(other := client.run(chain(go=listen())))
    assert state(client.wait(other)) == "succeeded"
    assert output(client.run(order(server.url, "kept"))) == "paid"

    client.manage("SaveConnection", name="lost", origin=mock.origin, credentials=BEARER)
    assert (output(client.wait(held_up)), len(server.calls)) == ("paid", 2)
