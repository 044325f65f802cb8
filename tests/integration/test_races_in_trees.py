"""Races between parents, children and cancels. Each test forces its interleaving."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ripresa.v1.run_pb2 import Run
from tests.support.client import child_of, reason, state
from tests.support.flows import ask, call, chain, listen, post
from tests.support.proxy import COMMIT
from tests.support.waiting import until


def test_two_engines_given_the_same_requests_decisions_and_cancels_never_deadlock(rig, mock):
    clients = [rig.client(rig.engine()) for _ in range(2)]
    rig.worker(rig.engines[0]), rig.worker(rig.engines[1])
    server = mock.endpoint()
    clients[0].save(chain("child", a=post(server.url), q=ask()))
    clients[0].save(chain(sub=call("child"), b=post(server.url)))

    def play(seed):
        client, requests = clients[seed % 2], list(range(60))
        random.Random(seed).shuffle(requests)
        runs = [client.run("flow", request_id=str(request)) for request in requests]
        for request, run in zip(requests, runs, strict=True):
            [approval] = client.list_approvals(run_id=client.steps(run.id)[1].child_run_id)
            if request % 3:
                client.decide(Run(waiting={"approval_id": approval.id}))
            else:
                client.cancel(run)
        client.resume(*runs)
        return {(run.id, state(client.wait(run))) for run in runs}

    with ThreadPoolExecutor(16) as pool:
        ended = set().union(*pool.map(play, range(16)))
    assert sorted(each for _, each in ended) == ["cancelled"] * 20 + ["succeeded"] * 40
    assert (len(server.calls), rig.count("waits")) == (100, 0)
    for service in rig.engines + rig.workers:
        service.stop()  # A backend reports its counts when it exits.
    counts = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
    assert rig.sql(counts) == [(0,)]


def test_a_parents_park_and_its_childs_end_in_one_statement_lose_no_nudge(rig, aside):
    proxy, client = rig.proxied()
    client.save(chain("child", go=listen()))
    run = client.run(chain(sub=call("child")))
    child = child_of(run)
    client.signal(child)
    # While the writer is held up, both commits queue behind it and so go together.
    blocker = proxy.hold(COMMIT % 1)
    aside(client.run, chain())
    blocker.caught()
    resumed = []
    for each in (run, child):
        resumed.append(aside(client.resume, each))
        until(lambda each=each: rig.row(each).state == "claimed")
        client.get(each), client.get(each)  # By these answers, its look is behind it.
    blocker.release()
    assert [each.result() for each in resumed] == [["parked"], ["ended"]]
    together = "SELECT w.xmin = r.xmin FROM ripresa.waits w, ripresa.runs r WHERE r.id = %s"
    assert (rig.sql(together, child.id), rig.row(run).due_in <= 0) == ([(True,)], True)


def test_a_child_deleted_between_its_parents_look_and_park_is_noticed(rig, aside):
    proxy, client = rig.proxied()
    client.save(chain("child", go=listen()))
    run = client.run(chain(sub=call("child")))
    park = proxy.hold(COMMIT % (rig.row(run).commits + 1))
    aside(client.resume, run)
    park.caught()
    client.delete(child_of(run))
    park.release()
    rig.worker()
    assert reason(client.wait(run)) == "subflow_child_missing"


@pytest.mark.parametrize("first", ["cancel", "grandchild"])
def test_a_cancel_that_meets_a_grandchild_being_created_leaves_none_running(rig, aside, first):
    proxy, client = rig.proxied()
    operators_way = rig.proxy()
    operator = rig.client(rig.engine(database_url=operators_way.url))
    client.save(chain("leaf", q=ask()))
    client.save(chain("child", go=listen(), sub=call("leaf")))
    run = client.run(chain(sub=call("child")))
    client.signal(child := child_of(run))
    creation = proxy.hold(b'"flow":"leaf"')
    resumed = aside(client.resume, child)
    creation.caught()
    reaching_the_child = operators_way.hold(child.id.encode())
    cancelled = aside(operator.cancel, run)
    reaching_the_child.caught()
    if first == "grandchild":
        creation.release()
    reaching_the_child.release()
    cancelled.result()
    if first == "cancel":
        creation.release()
    resumed.result()
    assert [state(each) for each in client.list_runs()] == ["cancelled"] * (
        2 + (first == "grandchild")
    )
    assert (rig.count("waits"), rig.count("ballots")) == (0, 0)


def test_a_childs_first_commit_whose_answer_is_lost_makes_one_child(rig, mock, aside):
    proxy, client = rig.proxied()
    server = mock.endpoint()
    client.save(chain("child", call=post(server.url)))
    original, resend = proxy.strand(b'"leader_id"'), proxy.hold(b'"leader_id"')
    pending = aside(client.run, chain(sub=call("child")))
    resend.caught()
    original.release()
    resend.release()
    assert (state(pending.result()), len(server.calls), rig.count("runs")) == ("succeeded", 1, 2)
