"""Listing, watching, cancelling, retrying and deleting runs."""

import threading
from datetime import UTC, timedelta

import pytest

from ripresa.names import word
from ripresa.v1.engine_service_pb2 import RunRequest
from ripresa.v1.flow_service_pb2 import DeleteFlowRequest
from ripresa.v1.run_service_pb2 import WatchRunRequest
from tests.support.client import child_of, reason, refused, state
from tests.support.flows import (
    ask,
    assign,
    call,
    chain,
    delay,
    end,
    graph,
    listen,
    output,
    post,
    trigger,
)
from tests.support.mock import Answer
from tests.support.waiting import until


def test_list_runs_by_each_filter_newest_first(client, mock):
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    client.save(chain("a", go=listen()))
    runs = {
        "succeeded": client.run(chain("b"), labels={"x": "1", "y": "2"}),
        "failed": client.run(chain("b", no={"end": {"fail": "é" * 2_000}}), labels={"x": "1"}),
    }
    runs["cancelled"] = client.cancel(client.run("a"))
    between = runs["cancelled"].start_time.ToDatetime(UTC)
    runs["waiting"] = client.run("a")
    runs["running"] = client.run(chain("c", call=post(server.url)), detach=True)

    def listed(**filters):
        return [state(run) for run in client.list_runs(page_size=2, **filters)]

    assert listed() == list(reversed(runs))
    for name in runs:
        assert listed(states=[f"RUN_STATE_{name.upper()}"]) == [name]
    assert listed(states=["RUN_STATE_WAITING", "RUN_STATE_FAILED"]) == ["waiting", "failed"]
    assert listed(flow="a") == ["waiting", "cancelled"]
    assert (listed(labels={"x": "1"}), listed(labels={"x": "1", "y": "2"})) == (
        ["failed", "succeeded"],
        ["succeeded"],
    )
    assert (listed(to_time=between), len(listed(from_time=between))) == (["failed", "succeeded"], 3)
    assert listed(to_time={"seconds": 0}) == []
    assert listed(flow="'; --", labels={"%s": "'"}) == []
    gate.set()


def test_one_call_finds_every_stuck_run_and_retry_means_try_now(rig):
    client = rig.up(inline_delay_seconds=0.01)
    healthy, broken = client.run(chain(go=listen())), client.run(chain(go=listen()))
    with rig.breaking(broken):
        client.signal(broken)
        client.when(broken, lambda now: now.waiting.attempts)
    rig.workers[0].kill()
    overdue = client.run(chain(pause=delay(0.02)))
    stuck = {"overdue_by": timedelta(seconds=0.2), "min_attempts": 1}
    until(lambda: len(client.list_runs(**stuck)) > 1)
    assert [run.id for run in client.list_runs(**stuck)] == [overdue.id, broken.id]
    assert [run.id for run in client.list_runs(min_attempts=1)] == [broken.id]
    with refused("FAILED_PRECONDITION", "retry_refused"):
        client.retry(healthy)
    client.retry(broken)
    rig.workers[0].start()
    assert state(client.wait(broken, seconds=20)) == "succeeded"


def test_watch_run_follows_a_run_that_another_engine_drives(rig):
    driver, watcher = rig.up(), rig.client(rig.engine())
    flow = graph(
        "start>again again.body>go again.done>done",
        again={"repeat": {"times": 2}},
        go=listen(),
        done=end(7),
    )
    run, steps, signalled = driver.run(flow), {}, set()
    for change in watcher.runs.WatchRun(WatchRunRequest(run_id=run.id), timeout=60):
        for step in change.steps:
            assert steps.get(step.position) != step
            steps[step.position] = step
            if step.kind == "signal" and step.position not in signalled:
                signalled.add(step.position)
                driver.signal(run)
    assert (output(change.run), list(steps.values())) == (7, driver.steps(run.id))


def test_a_cancelled_run_takes_no_decision_and_no_deadline(client, mock):
    server = mock.endpoint()
    run = client.run(
        chain(q=ask(deadline="1s", on_timeout="ON_TIMEOUT_APPROVE"), call=post(server.url))
    )
    assert state(client.cancel(run)) == "cancelled"
    with refused("FAILED_PRECONDITION", "approval_settled"):
        client.decide(run)
    client.wait(client.run(chain(pause=delay(1))))
    assert client.resume(run) == ["ended"]
    assert (state(client.cancel(run)), word(client.approval(run), "outcome"), server.calls) == (
        "cancelled",
        "withdrawn",
        [],
    )
    assert client.steps(run.id)[1].message == "The run ended before this step did."


def test_no_effect_starts_after_a_cancel_and_the_caller_of_run_is_told(client, mock):
    first, second = mock.endpoint(Answer(gate=(gate := threading.Event()))), mock.endpoint()
    pending = client.engine.Run.future(
        RunRequest(graph=chain(a=post(first.url), b=post(second.url)))
    )
    first.called()
    client.cancel(client.list_runs()[0])
    assert state(pending.result().run) == "cancelled"
    gate.set()
    client.wait(client.run(chain(pause=delay(0.31))))
    assert second.calls == []
    with refused("FAILED_PRECONDITION", "run_ended"):
        client.cancel(client.run(chain()))


def test_cancel_stops_the_whole_tree_with_a_grandchild_in_back_off(rig):
    client = rig.up()
    client.save(chain("leaf", go=listen()))
    client.save(chain("child", sub=call("leaf")))
    run = client.run(chain(sub=call("child")))
    leaf = child_of(client.get(child_of(run)))
    with rig.breaking(leaf):
        client.signal(leaf)
        client.when(leaf, lambda now: now.waiting.attempts)
        client.cancel(run)
    assert ([state(each) for each in client.list_runs()], rig.count("waits")) == (
        ["cancelled"] * 3,
        0,
    )


def test_retry_goes_on_at_the_failed_node_on_the_runs_own_version_under_its_key(client, mock):
    server = mock.endpoint(Answer(), Answer(500), Answer())
    flow = graph(
        "start>each each.body>call each.done>done",
        each={"foreach": {"items": "[1, 2, 3]", "collect": "item"}},
        call=post(server.url, body="{{ item }}"),
        done=end("{{ steps.each.results }}"),
    )
    client.save(flow)
    run = client.run("flow")
    client.save(chain())
    client.retry(run)
    assert output(client.wait(run)) == [1, 2, 3]
    assert ([each.body for each in server.calls], len({each.key for each in server.calls})) == (
        [b"1", b"2", b"2", b"3"],
        3,
    )
    assert [word(step, "reason") for step in client.steps(run.id)[2:5]] == [
        "unspecified",
        "http_status",
        "unspecified",
    ]
    with refused("FAILED_PRECONDITION", "retry_refused"):
        client.retry(run)


def test_retry_can_pass_over_an_effect_and_nothing_else(client, mock):
    server = mock.endpoint(Answer(500))
    run = client.run(
        chain(call=post(server.url), bad=assign(x="{{ steps.call.body.n + input.absent }}"))
    )
    client.retry(run, skip_with_output_json='{"body": {"n": 1}}')
    failure = client.wait(run).failure
    assert (failure.message, len(server.calls)) == ("set.values.x: input.absent is missing", 1)
    assert client.steps(run.id)[2].message.startswith("ada had this step skipped")
    with refused("FAILED_PRECONDITION", "retry_refused"):
        client.retry(run, skip_with_output_json="{}")


def test_retry_never_reopens_a_rejection_not_even_through_a_parent(client):
    client.save(chain("child", q=ask()))
    run = client.run(chain(sub=call("child")))
    client.decide(child := client.get(child_of(run)), "reject")
    client.wait(run)
    for each in (child, run):
        with refused("FAILED_PRECONDITION", "retry_refused"):
            client.retry(each)
    assert (len(client.list_approvals()), state(client.get(run))) == (1, "failed")


def test_retrying_a_parent_continues_its_failed_child(client, mock):
    done, flaky = mock.endpoint(), mock.endpoint(Answer(500), Answer())
    client.save(chain("child", a=post(done.url), b=post(flaky.url), out=end("fine")))
    run = client.run(chain(sub=call("child"), out=end("{{ steps.sub }}")))
    assert reason(run) == "subflow_failed"
    client.retry(run)
    assert (output(client.wait(run)), len(done.calls), len(client.list_runs())) == ("fine", 1, 2)


@pytest.mark.parametrize("decided", [True, False])
def test_retrying_an_abandoned_run_follows_its_decision_or_asks_afresh(rig, decided):
    client = rig.up(retry_base_seconds=0.02)
    run = client.run(chain(q=ask()))
    with rig.breaking(run):
        client.decide(run) if decided else client.signal(run)
        assert reason(client.wait(run)) == "resume_attempts_exhausted"
    client.retry(run)
    if not decided:
        client.decide(client.when(run, lambda now: now.waiting.approval_id))
    assert state(client.wait(run)) == "succeeded"
    assert [word(each, "outcome") for each in client.list_approvals()] == ["approved"] + [
        "withdrawn"
    ] * (not decided)


def test_a_run_that_hit_a_limit_goes_on_where_it_was_once_that_is_raised(rig):
    client = rig.client(rig.engine())
    count = assign(n="{{ vars.n | default(0) + 1 }}")
    loops = {"passes": {"times": 150}, "visits": {"times": 100}}
    body = {"passes": "", "visits": " a>b b>c c>d d>e e>f"}
    runs = [
        client.run(graph("start>again again.body>a" + body[name], again={"repeat": loops[name]},
                         **dict.fromkeys("abcdef" if body[name] else "a", count)))
        for name in loops
    ]  # fmt: skip
    assert [reason(run) for run in runs] == ["iteration_limit", "visit_limit"]
    rig.worker(rig.engine(pass_limit=200, visit_limit=1_000))
    assert [output(client.wait(client.retry(run))) for run in runs] == [{"n": 150}, {"n": 600}]


def test_retry_is_refused_while_another_run_holds_the_key(client, mock):
    client.save(
        chain(
            start=trigger(key="k"), call=post(mock.endpoint(Answer(500), Answer()).url), go=listen()
        )
    )
    failed, _ = client.run("flow"), client.run("flow")
    with refused("ALREADY_EXISTS", "key_in_use"):
        client.retry(failed)
    assert state(client.get(failed)) == "failed"


def test_delete_cancels_first_and_leaves_the_children_and_approvals(shared, client):
    client.save(chain("child", q=ask()))
    run = client.run(chain(sub=call("child")))
    client.signal(run)
    client.delete(run)
    [child] = client.list_runs()
    assert (state(child), child.parent_run_id, child.depth, len(client.list_approvals())) == (
        "cancelled",
        "",
        1,
        1,
    )
    for table in ("waits", "steps", "signals"):
        assert shared.sql(f"SELECT 1 FROM ripresa.{table} WHERE run_id = %s", run.id) == []
    with refused("NOT_FOUND", "run_not_found"):
        client.delete(run)


def test_deleting_a_flow_breaks_no_parked_run_and_stops_new_ones_on_any_engine(rig):
    author, starter = rig.up(), rig.client(rig.engine())
    author.save(chain(go=listen(), done=end("old")))
    run = starter.run("flow")
    author.flows.DeleteFlow(DeleteFlowRequest(name="flow"))
    for version in (1, 0):
        with refused("NOT_FOUND", "flow_not_found"):
            starter.run("flow", version=version)
    assert author.save(chain(done=end("new")), expected_version=0).version == 2
    author.signal(run)
    assert (output(author.wait(run)), output(starter.run("flow"))) == ("old", "new")


def test_retention_removes_only_finished_runs_and_is_off_until_set(rig):
    client = rig.up()
    client.save(chain("child"))
    parked = client.run(chain(sub=call("child"), go=listen()))
    client.decide(decided := client.run(chain(q=ask())))
    client.wait(decided)
    rig.multiply(
        "runs",
        450,
        where="outcome = 'succeeded'",
        id="overlay(gen_random_uuid()::text PLACING '0000' FROM 1)::uuid",
    )
    client.wait(client.run(chain(pause=delay(1.2))))
    assert rig.count("runs") == 454
    rig.engine(retention="1s")
    until(lambda: rig.count("runs") == 2)
    assert [state(run) for run in client.list_runs()] == ["succeeded", "waiting"]
    assert (
        len(client.list_approvals()),
        rig.sql("SELECT count(DISTINCT run_id) FROM ripresa.steps"),
    ) == (1, [(2,)])
    client.signal(parked)
    until(lambda: rig.count("runs") == rig.count("steps") == rig.count("signals") == 0)


def test_retention_spares_a_grandchild_that_a_retry_would_need(rig, mock):
    client = rig.up(retention="1s")
    client.save(chain("grandchild", call=post(mock.endpoint(Answer(400), Answer()).url)))
    client.save(chain("child", sub=call("grandchild")))
    root = client.run(graph("start>sub sub.error>go", sub=call("child"), go=listen()))
    later = client.run(chain())
    until(lambda: later.id not in {run.id for run in client.list_runs()})
    assert rig.count("runs") == 3
    client.signal(root)
    until(lambda: rig.count("runs") == 0)


def test_retry_ends_an_effects_pause(client, mock):
    server = mock.endpoint(Answer(503), Answer())
    client.retry(run := client.run(chain(call=post(server.url, retry={"backoff": "1h"}))))
    assert (state(client.wait(run)), len({each.key for each in server.calls})) == ("succeeded", 1)


def test_retrying_an_abandoned_parent_leaves_its_failed_child_as_it_is(rig):
    client = rig.up(retry_base_seconds=0.02)
    client.save(chain("child", q=ask()))
    run = client.run(graph("start>sub sub.error>done", sub=call("child"), done=end("handled")))
    with rig.breaking(run):
        client.decide(client.get(child_of(run)), "reject")
        assert reason(client.wait(run)) == "resume_attempts_exhausted"
    assert output(client.wait(client.retry(run))) == "handled"


def test_cancel_reaches_a_child_that_was_retried_by_itself(client, mock):
    client.save(chain("child", call=post(mock.endpoint(Answer(500), Answer()).url), go=listen()))
    run = client.run(graph("start>sub sub.error>go", sub=call("child"), go=listen()))
    child = client.retry(client.list_runs(parent_run_id=run.id)[0])
    client.cancel(run)
    assert state(client.get(child)) == "cancelled"


def test_a_page_of_runs_with_the_largest_labels_still_reaches_the_caller(client):
    labels = {f"{n:02}" + "🚀" * 254: "🚀" * 256 for n in range(32)}
    runs = [client.run(chain(), labels=labels).id for _ in range(70)]
    assert [run.id for run in client.list_runs(page_size=200)] == runs[::-1]
