"""A trigger's `concurrency`."""

import json
import random
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from ripresa.names import word
from ripresa.v1.run_service_pb2 import MoveRunRequest, UndoRunRequest
from tests.integration.test_backfill import YEARLY, backfill, pause, ticks, year
from tests.support.client import child_of, refused, state
from tests.support.flows import assign, call, chain, end, graph, listen, output, post, trigger
from tests.support.mock import Answer
from tests.support.waiting import until

BY_CUSTOMER = {"limit": 1, "key": "{{ input.customer }}"}


def limited(*limits, name="flow", **nodes):
    return chain(name, start=trigger(concurrency=list(limits)), **nodes or {"go": listen()})


def is_queued(run):
    return word(run.waiting, "kind") == "queue"


def begun(client, run):
    return client.when(run, lambda now: now.waiting.node_id == "go")


def test_a_run_with_room_never_parks(client):
    client.save(limited(BY_CUSTOMER, {"limit": 1}, done=end("{{ input.customer }}")))
    for _ in range(3):
        assert output(client.run("flow", {"customer": "ada"})) == "ada"
    with refused("INVALID_ARGUMENT", "value_missing") as seen:
        client.run("flow", {})
    assert "trigger.concurrency[0].key" in seen.message


def test_a_queued_run_says_what_it_waits_behind_and_a_full_key_holds_up_no_other(client):
    client.save(limited({"limit": 2}, BY_CUSTOMER))
    first, *queued, other, late = (client.run("flow", {"customer": each}) for each in "aaaabc")
    assert [each.waiting.node_id for each in (first, other)] == ["go", "go"]
    assert all(map(is_queued, [*queued, late]))

    waits = [client.get(each).waiting.queue for each in (queued[2], late)]
    assert [(each.key, each.limit, each.ahead, each.holder_run_ids) for each in waits] == [
        ("a", 1, 2, [first.id]),
        ("", 2, 0, [first.id, other.id]),
    ]
    client.signal(queued[0])  # It is kept for later, and lets the run past nothing.
    client.signal(other)
    begun(client, late)
    assert is_queued(client.get(queued[0]))
    client.signal(first)
    begun(client, queued[1])
    assert (state(client.get(queued[0])), is_queued(client.get(queued[2]))) == ("succeeded", True)


def test_runs_go_in_order_and_within_every_limit(client, mock, shared):
    server, chance = mock.endpoint(), random.Random(1)
    body = {"body": "{{ input }}"}
    client.save(
        limited(BY_CUSTOMER, {"limit": 2}, a=post(server.url, **body), b=post(server.url, **body))
    )
    inputs = [{"customer": chance.choice("abc"), "number": number} for number in range(24)]
    for run in [client.run("flow", each, detach=True) for each in inputs]:
        assert state(client.wait(run)) == "succeeded"

    seen, under_way = [json.loads(each.body) for each in server.calls], set()
    for customer in "abc":
        own = [each["number"] for each in seen if each["customer"] == customer]
        assert own == sorted(own)
    for each in seen:
        under_way ^= {each["number"]}
        assert len(under_way) <= 2
    assert shared.sql("SELECT * FROM ripresa.places WHERE run_id = %s", run.id) == []


@pytest.mark.parametrize("is_added", [True, False])
def test_a_limit_keeps_its_count_and_its_order_when_a_narrower_one_comes_or_goes(client, is_added):
    by_region = {"limit": 2, "key": "{{ input.region }}"}
    versions, runs = [[by_region], [by_region, BY_CUSTOMER]], []
    for limits in versions if is_added else reversed(versions):
        client.save(limited(*limits))
        for _ in range(3):
            runs.append(client.run("flow", {"region": "eu", "customer": len(runs)}))
    assert list(map(is_queued, runs)) == [False] * 2 + [True] * 4
    for index in range(3):
        client.signal(runs[index])
        begun(client, runs[index + 2])
        assert all(is_queued(client.get(run)) for run in runs[index + 3 :])


def save_with_two_keys(client, customers, regions):
    by_region = {"limit": regions, "key": "{{ input.region }}"}
    client.save(limited(BY_CUSTOMER | {"limit": customers}, by_region))


def test_no_limit_is_passed_when_a_save_reorders_two(client):
    def start(customer, region):
        return client.run("flow", {"customer": customer, "region": region})

    save_with_two_keys(client, customers=1, regions=2)
    fillers, between = [start("x", "eu"), start("y", "eu")], start("a", "eu")
    save_with_two_keys(client, customers=2, regions=1)
    *newer, last = (start("a", region) for region in ("us", "uk", "jp"))
    assert list(map(is_queued, [between, *newer, last])) == [True, False, False, True]
    for run in fillers:
        client.signal(run)
        client.wait(run)
    now = client.when(between, lambda now: now.waiting.queue.key != "eu")
    assert (is_queued(now), now.waiting.queue.key) == (True, "a")
    client.signal(newer[0])
    begun(client, between)
    assert is_queued(client.get(last))


def test_whatever_is_reordered_no_limit_is_passed_and_every_run_gets_its_turn(client):
    chance, names, runs = random.Random(3), "pqr", {}

    def let_one_end():
        going = until(lambda: [run for run in client.list_runs() if run.waiting.node_id == "go"])
        for name in names:
            assert max(Counter(runs[run.id][name] for run in going).values()) <= 2
        client.signal(ending := chance.choice(going))
        del runs[client.wait(ending).id]

    for _ in range(6):
        # Equal limits are passed in the order in which they are written.
        order = chance.sample(names, 3)
        client.save(limited(*({"limit": 2, "key": f"{{{{ input.{name} }}}}"} for name in order)))
        for _ in range(6):
            input = {name: f"{name}{chance.randrange(3)}" for name in names}
            runs[client.run("flow", input).id] = input
        let_one_end()
    while runs:
        let_one_end()


@pytest.mark.parametrize("stop", ["cancel", "delete"])
def test_a_place_is_given_up_however_its_run_ends(client, stop):
    client.save(limited({"limit": 1}))
    first, second, third = (client.run("flow") for _ in range(3))
    for run in (second, first):
        getattr(client, stop)(run)
    begun(client, third)


def test_a_retried_run_needs_a_place_again(client, mock):
    server = mock.endpoint(Answer(400), Answer())
    client.save(limited({"limit": 1}, send=post(server.url), go=listen()))
    failed, holder = client.run("flow"), client.run("flow")
    client.retry(failed)
    client.when(failed, is_queued)
    assert len(server.calls) == 2
    client.signal(holder)
    begun(client, failed)


def test_the_child_that_is_retried_with_it_waits_for_that_place(client, mock):
    server = mock.endpoint(Answer(400), Answer())
    client.save(limited({"limit": 5}, name="grandchild", send=post(server.url)))
    client.save(chain("child", sub=call("grandchild")))
    client.save(limited({"limit": 1}, sub=call("child"), go=listen()))
    failed, holder = client.run("flow"), client.run("flow")
    client.retry(failed)
    until(lambda: sum(map(is_queued, client.list_runs())) == 3)
    assert len(server.calls) == 2
    client.signal(holder)
    begun(client, failed)


@pytest.mark.parametrize("how", ["undo", "retry, then cancel"])
def test_a_failed_run_needs_a_place_to_undo(client, mock, how):
    server, refund = mock.endpoint(Answer(), Answer(400), Answer()), mock.endpoint()
    pay = post(server.url) | {"undo": post(refund.url)}
    spec = limited({"limit": 1}, pay=pay, ship=post(server.url), go=listen())
    spec.on_failure = "ON_FAILURE_HOLD"
    client.save(spec)
    failed, holder = client.run("flow"), client.run("flow")
    if how == "undo":
        client.runs.UndoRun(UndoRunRequest(run_id=failed.id))
    else:
        client.cancel(client.when(client.retry(failed), is_queued))

    def has_been_resumed(now):
        return now.end_time.seconds or now.waiting.wake_time.seconds > now.start_time.seconds + 600

    seen = client.when(failed, has_been_resumed)
    assert (is_queued(seen), seen.undoing, refund.calls) == (True, True, [])
    client.signal(holder)
    assert (client.wait(failed).undos_left, len(refund.calls)) == (0, 1)


def test_a_queued_child_with_nothing_to_undo_does_not_hold_up_a_cancel(client, mock):
    send = post(mock.endpoint().url)
    client.save(limited({"limit": 1}, name="child"))
    client.run("child")
    parent = client.run(chain(pay=send | {"undo": send}, sub=call("child")))
    assert state(client.wait(client.cancel(parent))) == "cancelled"


def test_a_later_start_joins_the_queue_only_then(client):
    client.save(limited({"limit": 1}))
    later = client.run("flow", start_time=datetime.now(UTC) + timedelta(seconds=0.7))
    assert client.run("flow").waiting.node_id == "go"
    client.when(later, is_queued)


def test_a_new_limit_holds_for_the_runs_that_wait(client):
    client.save(limited({"limit": 1}))
    runs = [client.run("flow") for _ in range(3)]
    client.save(limited({"limit": 2}))
    begun(client, runs[1])
    assert client.get(runs[2]).waiting.queue.limit == 2


def test_a_limit_on_another_key_does_not_let_the_waiting_runs_go(client):
    client.save(limited(BY_CUSTOMER))
    _, queued = (client.run("flow", {"customer": "a"}) for _ in range(2))
    client.save(limited({"limit": 50, "key": "{{ input.region }}"}))
    assert client.run("flow", {"region": "eu"}).waiting.node_id == "go"
    assert client.get(queued).waiting.queue.limit == 1


def test_a_run_keeps_its_place_while_it_undoes(client, mock):
    gate = threading.Event()
    server, refund = mock.endpoint(), mock.endpoint(Answer(gate=gate))
    client.save(
        limited({"limit": 1}, pay=post(server.url) | {"undo": post(refund.url)}, go=listen())
    )
    first, second = client.run("flow"), client.run("flow")
    client.cancel(first)
    refund.called()
    assert client.get(second).waiting.queue.holder_run_ids == [first.id]
    gate.set()
    begun(client, second)


def test_a_queued_run_that_is_moved_keeps_its_turn(client):
    client.save(limited({"limit": 1}))
    first, second, third = (client.run("flow") for _ in range(3))
    client.save(limited({"limit": 1}, go=listen(), done=end("new")))
    client.runs.MoveRun(MoveRunRequest(run_id=second.id, version=2))
    assert client.when(second, is_queued).waiting.queue.ahead == 0
    client.signal(first)
    client.signal(begun(client, second))
    assert output(client.wait(second)) == "new"
    begun(client, third)


def test_children_queue_under_their_own_flows_limit(client):
    client.save(limited({"limit": 1}, name="child"))
    client.save(limited({"limit": 2}, sub=call("child")))
    first, second = client.run("flow"), client.run("flow")
    assert is_queued(client.get(child_of(second)))
    for parent in (first, second):
        client.signal(child_of(parent))
        assert state(client.wait(parent)) == "succeeded"


def test_the_children_of_concurrent_passes_queue_too(client):
    client.save(limited({"limit": 1}, name="child"))
    each = {"foreach": {"items": "[1, 2, 3]", "concurrency": 3}}
    parent = client.run(graph("start>each each.body>sub", each=each, sub=call("child")))

    def places():
        return sorted(run.waiting.node_id for run in client.list_runs(flow="child"))

    until(lambda: places() == ["go", "start", "start"])
    for child in client.list_runs(flow="child"):
        client.signal(child)
    assert state(client.wait(parent)) == "succeeded"


def test_backfilled_ticks_go_one_at_a_time_oldest_first_and_know_their_time(client, mock):
    server = mock.endpoint()
    send = post(server.url, body="{{ run.start_time }}")
    client.save(chain(start=trigger(cron=YEARLY), a=send, b=send))
    backfill(client, year(2001), year(2006))
    assert state(client.wait(client.list_runs()[1])) == "succeeded"
    sent = [datetime.fromisoformat(each.body.decode().strip('"')) for each in server.calls]
    assert sent == sorted([*map(year, range(2001, 2007))] * 2)


def test_a_backfill_and_the_schedule_do_not_overlap(client):
    client.save(chain(start=trigger(cron="* * * * * *"), go=listen()))
    until(lambda: ticks(client))
    live = begun(client, client.list_runs()[-1])
    backfill(client, year(2020), year(2020))
    old = client.get(client.list_runs()[-1])
    assert (old.waiting.queue.is_backfill, old.waiting.queue.holder_run_ids) == (True, [live.id])
    client.signal(live)
    begun(client, old)
    until(lambda: ticks(client)[0].skipped_for_run_id == old.id)
    pause(client)


def test_a_run_can_read_its_start_its_key_and_its_labels(client):
    spec = chain(start=trigger(key="k"), go=listen(), told=assign(run="{{ run }}"))
    client.signal(run := client.run(spec, labels={"team": "ops"}))
    told = output(client.wait(run))["run"]
    assert datetime.fromisoformat(told.pop("start_time")) == run.start_time.ToDatetime(UTC)
    assert told == {"id": run.id, "flow": "flow", "key": "k", "labels": {"team": "ops"}}
    assert output(client.run(chain(done=end("{{ [run.key, run.labels] }}")))) == [None, {}]


def test_a_look_that_reaches_the_database_late_wakes_the_run_that_it_lets_in(rig, aside):
    proxy, client = rig.proxied()
    client.save(limited({"limit": 1}))
    holder = client.run("flow")
    late, parking = proxy.strand(b',"epoch":0}]'), proxy.hold(b'"kind":"queue"')
    starting = aside(client.run, "flow")
    parking.caught()  # It has looked again, and has heard that it must wait.
    client.cancel(holder)
    late.release(), parking.release()
    until(lambda: rig.row(starting.result()).due_in <= 0, seconds=5)


def test_a_higher_limit_holds_for_a_run_that_joined_while_it_was_being_saved(rig, aside):
    proxy, client = rig.proxied()
    client.save(limited({"limit": 1}))
    client.run("flow")
    commit = proxy.hold(b"COMMIT\0")
    saving = aside(client.save, limited({"limit": 2}))
    commit.caught()
    run = client.run("flow")
    assert is_queued(run)
    commit.release(), saving.result()
    until(lambda: rig.row(run).due_in <= 0, seconds=5)
