"""A failed child that goes on, by itself or to undo, while a run above it fails or is undone."""

import pytest

from tests.integration.test_undo import GIVE_UP, Shop, holding, undo
from tests.support.client import child_of, reason, refused, state
from tests.support.flows import call, chain, graph, listen, log, parallel
from tests.support.mock import Answer
from tests.support.proxy import COMMIT

# How the statement that puts a failed run back on the queue looks on its way to the database.
REOPEN = b'"ended_at"'


@pytest.fixture
def shop(mock):
    """`b` fails once, and so its run fails with nothing to undo."""
    opened = Shop(mock)
    opened.answers["b"] = [Answer(400)]
    return opened


def test_a_retry_is_refused_if_the_parent_is_undone_after_the_retry_has_read_it(rig, shop, aside):
    client, (proxy, slow) = rig.up(), rig.proxied()
    client.save(chain("child", b=shop.do("b")))
    parent = client.run(holding(chain(a=shop.do("a"), sub=call("child"))))
    begin = proxy.hold(b"BEGIN")
    retried = aside(slow.retry, *client.list_runs(flow="child"))
    begin.caught()
    client.wait(undo(client, parent))
    begin.release()
    with refused("FAILED_PRECONDITION", "retry_refused"):
        retried.result()
    assert shop.log == ["a", "b", "una"]


def test_an_undo_is_refused_if_the_child_is_retried_after_the_undo_has_read_it(rig, shop, aside):
    client, (proxy, slow) = rig.up(), rig.proxied()
    client.save(chain("child", b=shop.do("b")))
    parent = client.run(holding(chain(a=shop.do("a"), sub=call("child"))))
    reopen = proxy.hold(REOPEN)
    undone = aside(undo, slow, parent)
    reopen.caught()
    client.wait(client.retry(*client.list_runs(flow="child")))
    reopen.release()
    with refused("FAILED_PRECONDITION", "retry_refused"):
        undone.result()
    client.wait(undo(client, parent))
    assert shop.log == ["a", "b", "b", "unb", "una"]


def test_a_retry_is_refused_while_the_parent_is_hearing_of_the_failure(rig, shop, aside):
    proxy, slow = rig.proxied()
    client = rig.client(rig.engine())
    client.save(chain("child", go=listen(), b=shop.do("b")))
    parent = client.run(chain(a=shop.do("a"), sub=call("child")))
    client.signal(child := child_of(parent))
    client.resume(child)
    first_undo = proxy.hold(COMMIT % (rig.row(parent).commits + 1))
    resumed = aside(slow.resume, parent)
    first_undo.caught()
    with refused("FAILED_PRECONDITION", "retry_refused"):
        client.retry(child)
    first_undo.release()
    assert (resumed.result(), shop.log) == (["ended"], ["a", "b", "una"])


@pytest.mark.parametrize("retried", ["inner", "outer"])
def test_a_retry_is_refused_while_the_failed_parents_other_branches_settle(client, shop, retried):
    gate = shop.hold("a")
    client.save(chain("inner", b=shop.do("b")))
    client.save(chain("outer", sub=call("inner")))
    wires = "start>fork fork.branch>a fork.branch>sub"
    flow = graph(wires, fork=parallel(), a=shop.do("a"), sub=call("outer"))
    parent = client.run(flow, detach=True)
    shop.has_had("b")
    client.when(parent, lambda now: not now.waits)  # It has heard that its child failed.
    with refused("FAILED_PRECONDITION", "retry_refused") as seen:
        client.retry(*client.list_runs(flow=retried))
    gate.set()
    assert parent.id in seen.message
    assert (state(client.wait(parent)), sorted(shop.log)) == ("failed", ["a", "b", "una"])


def test_a_parked_parent_that_has_not_heard_of_the_failure_follows_the_retry(rig, shop):
    client = rig.client(rig.engine())
    client.save(chain("child", go=listen(), b=shop.do("b")))
    parent = client.run(chain(sub=call("child")))
    client.signal(child := child_of(parent))
    client.resume(child)
    client.retry(child)
    rig.worker()
    assert state(client.wait(parent)) == "succeeded"


@pytest.mark.parametrize("rest", [{}, {"go": listen()}], ids=["succeeded", "waiting"])
@pytest.mark.parametrize("own", [["a"], []], ids=["and its own work", "with none of its own"])
def test_undoing_a_run_undoes_what_its_failed_grandchild_has_done_since(client, shop, own, rest):
    client.save(chain("inner", b=shop.do("b"), **rest))
    client.save(chain("outer", sub=call("inner")))
    top = client.run(holding(chain(**{id: shop.do(id) for id in own}, sub=call("outer"))))
    inner = client.retry(*client.list_runs(flow="inner"))
    client.when(inner, lambda now: now.waiting.node_id == "go" or state(now) == "succeeded")
    assert client.wait(undo(client, top)).undos_left == 0
    assert shop.log == [*own, "b", "b", "unb", *(f"un{id}" for id in own)]


def test_a_run_hears_of_the_undos_of_a_grandchild_whose_parent_has_succeeded(rig, shop):
    client = rig.client(rig.engine())
    gate = shop.hold("una")
    client.save(holding(chain("inner", a=shop.do("a"), b=shop.do("b"))))
    client.save(graph("start>sub sub.error>caught", "outer", sub=call("inner"), caught=log()))
    top = client.wait(client.run(chain(sub=call("outer"), no=GIVE_UP)))
    assert reason(top) == "undo_failed"
    client.retry(top)
    assert client.resume(top) == ["parked"]
    rig.worker()
    gate.set()
    assert (reason(client.wait(top, 20)), shop.log) == ("ended_with_failure", ["a", "b", "una"])
