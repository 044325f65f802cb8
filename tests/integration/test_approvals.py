import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from ripresa.names import word
from ripresa.v1.run_pb2 import Run
from tests.support.client import reason, refused, state
from tests.support.flows import ask, chain, end, graph, output, parallel, post
from tests.support.mock import Answer
from tests.support.waiting import until


def both_ways(**fields):
    return graph(
        "start>q q.approved>yes q.rejected>no start>neither",
        q=ask(**fields),
        **{port: end([port, "{{ steps.q }}"]) for port in ("yes", "no", "neither")},
    )


@pytest.mark.parametrize(
    ("decision", "port", "outcome"), [("approve", "yes", "approved"), ("reject", "no", "rejected")]
)
def test_a_decision_wakes_the_run_and_stays_on_record(client, decision, port, outcome):
    run = client.run(both_ways(title="Order {{ input.id }}", description="d"), {"id": "a\0b"})
    assert (state(run), run.waiting.node_id, word(run.waiting, "kind")) == (
        "waiting",
        "q",
        "approval",
    )
    assert word(client.approval(run), "outcome") == "pending"
    approval = client.decide(run, decision, comment="be\0cause")
    taken, held = output(client.wait(run))
    assert (taken, held["outcome"], held["timed_out"]) == (port, outcome, False)
    [vote] = held["decisions"]
    assert (vote["member"], vote["decision"], vote["comment"]) == ("ada", decision, "be\0cause")
    assert client.approval(run) == approval
    assert (approval.title, approval.run_id, approval.requested_by) == ("Order a\0b", run.id, "ada")
    assert client.steps(run.id)[1].durable


@pytest.mark.parametrize(
    ("on_timeout", "port", "outcome"),
    [
        ("APPROVE", "yes", "approved"),
        ("REJECT", "no", "rejected"),
        ("UNSPECIFIED", "no", "rejected"),
        ("SKIP", "neither", "skipped"),
    ],
)
def test_the_deadline_decides_and_a_late_decision_is_refused(client, on_timeout, port, outcome):
    run = client.run(both_ways(deadline="300ms", on_timeout=f"ON_TIMEOUT_{on_timeout}"))
    held = {"outcome": outcome, "timed_out": True, "decisions": []}
    assert output(client.wait(run)) == [port, held]
    with refused("FAILED_PRECONDITION", "approval_settled") as seen:
        client.decide(run)
    assert f"{outcome} at its deadline" in seen.message


def test_a_rejection_with_no_wire_fails_the_run(client):
    run = client.run(chain(q=ask()))
    client.decide(run, "reject")
    assert reason(client.wait(run)) == "approval_rejected"


def test_resume_never_settles_an_approval(client):
    run = client.run(chain(q=ask()))
    assert client.resume(run) == ["parked"]
    assert client.get(run).waiting == run.waiting


def test_each_pass_asks_for_itself_and_a_resent_decision_changes_nothing(client):
    flow = graph("start>again again.body>q", again={"repeat": {"times": 2}}, q=ask())
    first = client.run(flow)
    decided = client.decide(first)
    second = client.when(first, lambda run: run.waiting.approval_id not in ("", decided.id))
    assert client.decide(first, comment="again") == decided
    with refused("FAILED_PRECONDITION", "approval_settled"):
        client.decide(first, "reject")
    assert word(client.approval(second), "outcome") == "pending"
    client.decide(second)
    assert state(client.wait(first)) == "succeeded"


def test_of_many_members_who_decide_at_once_exactly_one_counts(shared, client, organisation):
    members = [shared.client(member=f"m{n}", organisation=organisation) for n in range(8)]
    run = client.run(both_ways())

    def decide(n):
        try:
            return members[n].decide(run, "approve" if n % 2 else "reject").decisions[0].member
        except grpc.RpcError as error:
            return error.code()

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(decide, range(8)))
    [vote] = output(client.wait(run))[1]["decisions"]
    assert sorted(map(str, answers)) == ["StatusCode.FAILED_PRECONDITION"] * 7 + [vote["member"]]


def test_an_overdue_approval_refuses_a_decision_even_with_no_worker_to_time_it_out(rig):
    client = rig.client(rig.engine())
    run = client.run(both_ways(deadline="50ms"))
    time.sleep(0.1)
    with refused("FAILED_PRECONDITION", "approval_settled"):
        client.decide(run)
    assert client.resume(run) == ["ended"]
    assert output(client.get(run))[0] == "no"


def test_a_decision_that_makes_no_sense_changes_nothing(client):
    run = client.run(chain(q=ask()))
    with refused("INVALID_ARGUMENT", "field_missing"):
        client.decide(run, "unspecified")
    with refused("INVALID_ARGUMENT", "value_out_of_range"):
        client.decide(run, comment="x" * 10_001)
    with refused("NOT_FOUND", "approval_not_found"):
        client.decide(Run(waiting={"approval_id": run.id}))
    assert word(client.approval(run), "outcome") == "pending"


def test_a_decision_does_not_interrupt_an_effect_in_another_branch(client, mock):
    slow, after = mock.endpoint(Answer(gate=(gate := threading.Event()))), mock.endpoint()
    flow = graph(
        "start>both both.branch>slow both.branch>q q.approved>after",
        both=parallel(),
        slow=post(slow.url, at_most_once=True),
        q=ask(),
        after=post(after.url),
    )
    run = client.run(flow, detach=True)
    slow.called()
    [approval] = until(lambda: client.list_approvals(run_id=run.id))
    client.decide(Run(waiting={"approval_id": approval.id}))
    after.called()
    gate.set()
    assert (state(client.wait(run)), len(slow.calls)) == ("succeeded", 1)
