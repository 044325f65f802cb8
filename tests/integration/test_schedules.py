"""`start_time` and cron. The schedules here tick by the second."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from ripresa.names import word
from ripresa.v1.flow_service_pb2 import DeleteFlowRequest
from tests.support.client import refused, state
from tests.support.flows import chain, end, listen, output, trigger
from tests.support.waiting import until

EVERY_SECOND = trigger(cron="* * * * * *")
SUCCEEDED = ["RUN_STATE_SUCCEEDED"]


def upcoming(client):
    return [
        run
        for run in client.list_runs(states=["RUN_STATE_WAITING"])
        if word(run.waiting, "kind") == "start"
    ]


def test_a_start_time_parks_the_run_at_its_trigger(client):
    when = datetime.now(UTC) + timedelta(seconds=1)
    run = client.run(chain(done=end("{{ now }}")), start_time=when)
    assert (run.waiting.node_id, run.waiting.wake_time.ToDatetime(UTC)) == ("start", when)
    assert datetime.fromisoformat(output(client.wait(run))) >= when
    assert state(client.run(chain(), start_time=when)) == "succeeded"
    with refused("INVALID_ARGUMENT", "value_out_of_range"):
        client.run(chain(), start_time=when + timedelta(days=31))


def test_each_tick_fires_once_with_two_engines_and_saves_going_on(rig):
    clients = [rig.up(), rig.client(second := rig.engine())]
    rig.worker(second)
    give_up = time.monotonic() + 4

    def keep_saving(client):
        version = 0
        while time.monotonic() < give_up:
            version = client.save(
                chain(start=EVERY_SECOND, done=end(str(client) + str(version)))
            ).version
            time.sleep(0.05)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(keep_saving, clients))
    until(lambda: len(clients[0].list_runs(states=SUCCEEDED)) >= 4)
    for worker in rig.workers:
        worker.kill()
    until(lambda: rig.count("waits") == 1)
    ticks = [run.start_time.seconds for run in clients[0].list_runs()]
    assert ticks == sorted(set(ticks), reverse=True)


def test_a_save_just_as_the_tick_is_firing_neither_loses_nor_doubles_it(rig):
    proxy, client = rig.proxy(), rig.client(rig.engine())
    client.save(chain(start=EVERY_SECOND, done=end("old")))
    [due] = upcoming(client)
    until(lambda: rig.row(due).due_in < 0)
    other = rig.client(rig.engine(database_url=proxy.url))
    firing = proxy.hold(b"BEGIN")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(other.resume, due)
        firing.caught()
        client.save(chain(start=EVERY_SECOND, done=end("new")))
        firing.release()
    [replacement] = client.list_runs()
    assert (replacement.start_time, client.resume(replacement)) == (due.start_time, ["ended"])
    assert (output(client.get(replacement)), len(upcoming(client))) == ("new", 1)


def test_after_an_outage_one_run_catches_up(rig):
    client = rig.client(rig.engine())
    client.save(chain(start=EVERY_SECOND))
    [missed] = upcoming(client)
    until(lambda: rig.row(missed).due_in < -2.1)
    client.resume(missed)
    following, caught_up = client.list_runs()
    assert (state(caught_up), following.start_time.seconds - missed.start_time.seconds >= 3) == (
        "succeeded",
        True,
    )


def test_a_tick_is_skipped_while_the_last_run_is_unfinished(client):
    client.save(chain(start=EVERY_SECOND, go=listen()))
    first = client.when(client.list_runs()[-1], lambda now: now.waiting.node_id == "go")
    until(lambda: client.list_runs()[0].start_time.seconds >= first.start_time.seconds + 3)
    assert len(client.list_runs()) == 2
    client.cancel(first)
    until(lambda: len(client.list_runs()) == 3)
    client.flows.DeleteFlow(DeleteFlowRequest(name="flow"))
    assert upcoming(client) == []


def test_cancelling_or_deleting_the_next_run_skips_one_tick_and_an_edit_applies_to_the_next(client):
    client.save(chain(start=trigger(cron="30 2 1 1 *", time_zone="Europe/Rome")))
    ticks = []
    for stop in (client.cancel, client.delete, client.get):
        [run] = upcoming(client)
        ticks.append(run.waiting.wake_time.ToDatetime())
        stop(run)
    assert ticks == [datetime.fromisoformat(f"{ticks[0].year + n}-01-01T01:30") for n in range(3)]
    client.save(chain(start=trigger(cron="0 0 1 1 *")))
    [run] = upcoming(client)
    assert (run.version, run.waiting.wake_time.ToDatetime().hour, run.started_by) == (2, 0, "ada")
    client.save(chain())
    assert upcoming(client) == []
