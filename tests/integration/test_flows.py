from concurrent.futures import ThreadPoolExecutor

from ripresa.v1.flow_service_pb2 import GetFlowRequest
from tests.support.client import refused
from tests.support.flows import ask, chain, end, output


def test_each_change_is_a_new_version_and_old_ones_stay(client):
    first, second = chain(done=end(1)), chain(done=end(2))
    assert [client.save(each).version for each in (first, first, second, first)] == [1, 1, 2, 3]
    flow = client.flows.GetFlow(GetFlowRequest(name="flow", version=2)).flow
    assert (flow.graph, flow.saved_by) == (second, "ada")
    assert client.flows.GetFlow(GetFlowRequest(name="flow")).flow.version == 3
    assert (output(client.run("flow", version=2)), output(client.run("flow"))) == (2, 1)


def test_a_save_that_expects_another_version_changes_nothing(client):
    with refused("ABORTED", "version_conflict"):
        client.save(chain(), expected_version=1)
    assert client.save(chain(), expected_version=0).version == 1
    with refused("ABORTED", "version_conflict"):
        client.save(chain(done=end(1)), expected_version=0)
    assert client.save(chain(done=end(2)), expected_version=1).version == 2


def test_saves_at_the_same_time_each_get_a_version_of_their_own(client):
    with ThreadPoolExecutor(10) as pool:
        saved = list(pool.map(client.save, [chain(done=end(n)) for n in range(10)]))
    assert [output(client.run("flow", version=each.version)) for each in saved] == list(range(10))


def test_what_was_never_saved_is_not_found(client):
    with refused("INVALID_ARGUMENT", "field_missing"):
        client.save(chain(name=""))
    client.save(chain())
    for name, version in (("other", 0), ("flow", 2), ("flow", -1), ("a\0b", 0)):
        with refused("NOT_FOUND", "flow_not_found"):
            client.run(name, version=version)
        with refused("NOT_FOUND", "flow_not_found"):
            client.flows.GetFlow(GetFlowRequest(name=name, version=version))


def test_a_parked_run_finishes_on_its_own_version(client):
    client.save(chain(q=ask(), done=end("old")))
    run = client.run("flow")
    client.save(chain(done=end("new")))
    client.decide(run)
    assert (output(client.wait(run)), output(client.run("flow"))) == ("old", "new")


def test_a_run_after_a_save_gets_the_new_version_on_any_engine(rig):
    author, starter = rig.client(rig.engine()), rig.client(rig.engine())
    with refused("NOT_FOUND", "flow_not_found"):
        starter.run("flow")
    strict = {"trigger": {"input_schema": {"required": ["id"]}}}
    author.save(chain(start=strict, done=end(1)))
    assert output(starter.run("flow", {"id": 1})) == 1
    for version in (2, 3):
        author.save(chain(done=end(version)))
        assert output(starter.run("flow")) == version
    assert rig.count("runs") == 3


def test_a_save_is_in_no_conflict_with_itself_when_the_answer_to_its_commit_is_lost(rig):
    proxy, client = rig.proxied()
    proxy.deafen(b"COMMIT\0")
    assert client.save(chain(), expected_version=0).version == 1
    with refused("ABORTED", "version_conflict"):
        client.save(chain(), expected_version=0)
