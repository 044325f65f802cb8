import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ripresa.names import word
from ripresa.v1.engine_service_pb2 import ValidateRequest
from ripresa.v1.flow_service_pb2 import SaveFlowRequest
from tests.support.client import child_of, reason, refused, state
from tests.support.flows import ask, call, chain, delay, end, graph, listen, output, post, trigger
from tests.support.mock import Answer
from tests.support.waiting import until


def parent(node=None, name="parent"):
    """Ends with the child's output, or with the reason that it has none."""
    return graph(
        "start>sub sub>good sub.error>bad",
        name,
        sub=node or call("child", input="{{ input }}"),
        good=end("{{ steps.sub }}"),
        bad=end("{{ steps.sub.error.reason }}"),
    )


def test_a_child_that_does_not_park_never_goes_through_the_queue(rig, mock):
    client = rig.client(rig.engine())  # There is no worker.
    client.save(chain("child", start=trigger(subflow_only=True), done=end("{{ input + 1 }}")))
    run = client.run(parent(), 1, labels={"team": "a"})
    [child] = client.list_runs(parent_run_id=run.id)
    assert (output(run), output(client.get(child)), child.depth, child.labels) == (
        2,
        2,
        1,
        run.labels,
    )
    assert (client.steps(run.id)[1].child_run_id, client.visits(child)) == (
        child.id,
        ["start", "done"],
    )
    assert rig.sql("SELECT count(DISTINCT xmin::text) FROM ripresa.runs") == [(1,)]
    with refused("FAILED_PRECONDITION", "subflow_only"):
        client.run("child")

    client.save(chain("child", a=post(mock.endpoint().url), pause=delay(0.01), done=end("done")))
    run = client.run(chain(sub=call("child"), pause=delay("1d")))
    assert (client.steps(run.id)[1].durable, rig.count("waits"), rig.row(run).due_in > 80_000) == (
        False,
        1,
        True,
    )


@pytest.mark.parametrize("parks", [False, True])
def test_a_sub_flow_in_a_loop_in_a_sub_flow(client, parks):
    client.save(chain("leaf", pause=delay(0.31 if parks else 0), done=end("{{ input * 2 }}")))
    each = {"foreach": {"items": "input", "collect": "steps.sub"}}
    client.save(
        graph("start>each each.body>sub each.done>done", "child",
              each=each, sub=call("leaf", input="{{ item }}"), done=end("{{ steps.each.results }}"))
    )  # fmt: skip
    items = list(range(3 if parks else 70))
    run = client.run(parent(), items)
    assert (state(run) == "waiting", output(client.wait(run))) == (
        parks,
        [2 * item for item in items],
    )
    assert sorted(each.depth for each in client.list_runs()) == [0, 1] + [2] * len(items)


def test_two_hundred_parents_whose_children_are_decided_at_once_all_go_on(client):
    client.save(chain("child", q=ask(), done=end("yes")))
    client.save(parent())
    with ThreadPoolExecutor(16) as pool:
        runs = list(pool.map(lambda _: client.run("parent"), range(200)))
        list(pool.map(client.decide, client.list_runs(flow="child")))
    assert [output(client.wait(run)) for run in runs] == ["yes"] * 200


def test_the_fallback_clock_keeps_a_parent_parked_until_its_child_ends_and_finds_a_silent_one(rig):
    client = rig.up(child_fallback_seconds=0.3)
    client.save(chain("child", one=ask(), two=ask(), done=end("both")))
    run = client.run(parent())
    client.decide(client.get(child := child_of(run)))
    second = client.when(child, lambda now: now.waiting.node_id == "two")
    commits = rig.row(run).commits
    until(lambda: rig.row(run).commits >= commits + 2)
    assert state(client.when(run, lambda now: now.HasField("waiting"))) == "waiting"
    # From here on no nudge reaches the parent, so only the clock can wake it.
    rig.sql(
        "CREATE FUNCTION deafen() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;"
        "CREATE TRIGGER deafen BEFORE UPDATE ON ripresa.waits FOR EACH ROW"
        " WHEN (NEW.nudged AND NEW.commits = OLD.commits AND NEW.depth = 0)"
        " EXECUTE FUNCTION deafen()"
    )
    client.decide(second)
    assert output(client.wait(run)) == "both"


def test_a_parent_waits_a_day_between_looks(shared, client):
    client.save(chain("child", go=listen()))
    assert 86_000 < shared.row(client.run(parent())).due_in <= 86_400


@pytest.mark.parametrize(
    ("fate", "why"),
    [
        ("fails", "subflow_failed"),
        ("cancelled", "subflow_failed"),
        ("deleted", "subflow_child_missing"),
    ],
)
@pytest.mark.parametrize("parked", [True, False])
def test_a_child_that_does_not_succeed_takes_the_error_wire(client, mock, fate, why, parked):
    server = mock.endpoint(Answer(500, gate=(gate := threading.Event())))
    client.save(chain("child", it=ask() if parked else post(server.url)))
    run = client.run(parent(), detach=True)
    [child] = client.list_runs(parent_run_id=run.id)
    if fate != "fails":
        {"cancelled": client.cancel, "deleted": client.delete}[fate](child)
    elif parked:
        client.decide(child, "reject")
    gate.set()
    assert output(client.wait(run)) == why


def test_a_child_that_cannot_start_fails_the_node_and_leaves_no_run(client):
    client.save(
        chain("child", start=trigger(input_schema={"type": "object"}, key="k"), go=listen())
    )
    holder = client.run("child")
    for node, why in (
        (call("absent"), "subflow_not_found"),
        (call("child", version=2), "subflow_not_found"),
        (call("child", input=1), "input_invalid"),
        (call("child"), "key_in_use"),
    ):
        assert output(client.run(parent(node))) == why
    assert [run.id for run in client.list_runs(flow="child")] == [holder.id]


def test_a_child_starts_on_the_newest_version_unless_one_is_named(rig):
    author, starter = rig.client(rig.engine()), rig.client(rig.engine())
    for version in (1, 2):
        author.save(chain("child", done=end(version)))
        assert output(starter.run(parent())) == version
    assert output(starter.run(parent(call("child", version=1)))) == 1


def test_a_child_whose_graph_cannot_be_read_has_a_reason_of_its_own(rig):
    client = rig.client(rig.engine())
    client.save(chain("child"))
    rig.sql("UPDATE ripresa.flow_versions SET graph = '\\xffff'")
    assert output(client.run(parent())) == "graph_unreadable"


def test_a_child_that_exhausts_its_attempts_wakes_its_parent_and_cancels_its_own_child(rig):
    client = rig.up(retry_base_seconds=0.02)
    client.save(chain("leaf", q=ask()))
    client.save(chain("child", sub=call("leaf")))
    run = client.run(parent())
    child = client.get(child_of(run))
    leaf = client.get(child_of(child))
    with rig.breaking(child):
        client.signal(child)  # Anything that wakes it.
        assert output(client.wait(run)) == "subflow_failed"
    assert (reason(client.get(child)), state(client.get(leaf))) == (
        "resume_attempts_exhausted",
        "cancelled",
    )
    assert (word(client.approval(leaf), "outcome"), rig.count("waits")) == ("withdrawn", 0)


def test_a_parent_and_its_inline_child_outlive_their_engine(rig, mock):
    client, gate = rig.up(claim_seconds=2), threading.Event()
    server = mock.endpoint(Answer(gate=gate), Answer(body="again"))
    client.save(chain("child", a=post(server.url), done=end("{{ steps.a.body }}")))
    run = client.run(parent(), detach=True)
    server.called()
    rig.engines[0].restart()
    gate.set()
    assert (output(client.wait(run)), rig.count("runs")) == ("again", 2)
    assert [each.key for each in server.calls] == [server.calls[0].key] * 2


def findings(client, flow):
    found = client.engine.Validate(ValidateRequest(graph=flow)).findings
    return [(word(each, "severity"), word(each, "reason"), "".join(each.chain)) for each in found]


def test_cycle_and_depth_are_told_apart_on_save(client):
    for name, callee in ("ab", "bc"):
        warnings = client.flows.SaveFlow(
            SaveFlowRequest(graph=chain(name, sub=call(callee)))
        ).findings
        assert [word(each, "reason") for each in warnings] == ["subflow_not_found"]
    assert findings(client, chain("z", sub=call("a"))) == [("error", "subflow_too_deep", "zabc")]
    assert findings(client, chain("c", sub=call("d"))) == [("warning", "subflow_too_deep", "abcd")]
    client.save(chain("c", sub=call("d")))
    # Longer than the limit, and still a cycle.
    assert findings(client, chain("d", sub=call("a"))) == [("error", "subflow_cycle", "dabcd")]
    assert findings(client, chain("a", sub=call("a", version=1))) == [
        ("error", "subflow_cycle", "aa")
    ]
    with refused("INVALID_ARGUMENT", "subflow_cycle"):
        client.save(chain("d", sub=call("a")))


@pytest.mark.parametrize(
    ("calls", "why"),
    [("aa", "cycle"), ("ab ba", "cycle"), ("ab bc cd da", "cycle"), ("ab bc cd de", "too_deep")],
)
def test_cycle_and_depth_are_told_apart_at_run_time(client, calls, why):
    # The first call is by a template, so that no check on save sees the whole chain.
    first, *rest = calls.split()
    for name, callee in rest:
        client.save(chain(name, sub=call(callee)))
    client.save(chain("a", sub=call(f"{{{{ '{first[1]}' if input else '' }}}}")))
    client.run("a", True)
    assert reason(client.list_runs()[0]) == f"subflow_{why}_at_run"


def test_parents_that_race_for_one_childs_key_fail_their_node_and_repeat_nothing(rig, mock):
    proxy, server = rig.proxy(), mock.endpoint()
    slower, quicker = rig.client(rig.engine(database_url=proxy.url)), rig.client(rig.engine())
    quicker.save(chain("child", start=trigger(key="k"), go=listen()))
    creation = proxy.hold(b'"leader_id"')
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(slower.run, chain(a=post(server.url), sub=call("child")))
        creation.caught()
        quicker.run(parent(call("child")))
        creation.release()
    run = pending.result()
    assert (reason(run), slower.visits(run), len(server.calls)) == (
        "key_in_use",
        ["start", "a", "sub"],
        1,
    )
