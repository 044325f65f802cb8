"""Pausing a schedule, overlapping its ticks, and making up for those that had no run."""

from datetime import UTC, datetime, timedelta

from ripresa.v1 import flow_service_pb2 as pb
from ripresa.v1.run_pb2 import Run
from tests.integration.test_schedules import EVERY_SECOND, upcoming
from tests.support.client import pages, refused, state
from tests.support.flows import ask, chain, end, listen, output, trigger
from tests.support.waiting import until

YEARLY = "0 0 1 1 *"


def year(number):
    return datetime(number, 1, 1, tzinfo=UTC)


def backfill(client, first, last=None, **fields):
    request = pb.BackfillFlowRequest(name="flow", from_time=first, to_time=last, **fields)
    response = client.flows.BackfillFlow(request)
    return response.started, response.ticks


def ticks(client):
    return list(pages(client.flows.ListTicks, pb.ListTicksRequest(name="flow", page_size=2)))


def pause(client):
    client.flows.PauseFlow(pb.PauseFlowRequest(name="flow"))


def unpause(client):
    return client.flows.UnpauseFlow(pb.UnpauseFlowRequest(name="flow")).next_tick_time


def test_a_paused_schedule_has_no_next_run_whatever_is_saved(client):
    client.save(chain(start=trigger(cron=YEARLY)))
    [planned] = upcoming(client)
    pause(client)
    pause(client)
    for spec in (chain(), chain(start=trigger(cron=YEARLY), done=end("new"))):
        client.save(spec)
        [flow] = client.flows.ListFlows(pb.ListFlowsRequest()).flows
        assert (upcoming(client), flow.paused_by, flow.next_tick_time.seconds) == ([], "ada", 0)
    assert output(client.run("flow")) == "new"

    assert unpause(client) == unpause(client) == planned.start_time
    [run] = upcoming(client)
    flow = client.flows.GetFlow(pb.GetFlowRequest(name="flow")).flow
    assert (run.version, flow.paused_by, flow.next_tick_time) == (3, "", planned.start_time)
    actions = [entry.action for entry in client.manage("ListAuditEntries").entries]
    assert (actions.count("PauseFlow"), actions.count("UnpauseFlow")) == (1, 1)


def test_what_cannot_be_paused_or_backfilled(client):
    with refused("NOT_FOUND", "flow_not_found"):
        pause(client)
    client.save(chain())
    with refused("FAILED_PRECONDITION", "no_schedule"):
        pause(client)
    with refused("FAILED_PRECONDITION", "no_schedule"):
        backfill(client, year(2020))
    client.save(chain(start=trigger(cron="0 * * * *")))
    for first, last in [(2021, 2020), (1, 2), (2020, 2022)]:
        with refused("INVALID_ARGUMENT", "value_out_of_range") as seen:
            backfill(client, year(first), year(last))
    assert "end it at 2021-02-20T15:00:00Z" in seen.message
    assert len(client.list_runs()) == 1


def test_a_skipped_tick_leaves_a_trace_and_can_be_backfilled(client):
    client.save(chain(start=EVERY_SECOND, go=listen()))
    until(lambda: len(ticks(client)) >= 2)
    pause(client)
    *skipped, first = ticks(client)
    assert {(tick.run_id, tick.skipped_for_run_id) for tick in skipped} == {("", first.run_id)}

    span = (first.time.ToDatetime(UTC), skipped[0].time.ToDatetime(UTC))
    started, _ = backfill(client, *span)
    assert [tick.backfilled_by for tick in ticks(client)] == [*["ada"] * started, ""]
    assert all(tick.run_id and not tick.skipped_for_run_id for tick in ticks(client))


def test_ticks_may_be_allowed_to_overlap(client):
    client.save(chain(start=trigger(cron="* * * * * *", overlap="OVERLAP_ALLOW"), go=listen()))
    until(lambda: len(ticks(client)) >= 2)
    pause(client)
    assert {tick.run_id for tick in ticks(client)} == {run.id for run in client.list_runs()}


def test_each_tick_is_backfilled_once_however_often_it_is_asked(client, aside):
    client.save(chain(start=trigger(cron=YEARLY, overlap="OVERLAP_ALLOW")))
    assert backfill(client, year(2001), year(2010), dry_run=True) == (10, 10)
    asked = [aside(backfill, client, year(2001), year(2010)) for _ in range(3)]
    assert sum(each.result()[0] for each in asked) == 10
    _, *runs = client.list_runs()
    assert [run.start_time.ToDatetime(UTC) for run in runs] == [*map(year, range(2010, 2000, -1))]
    assert {state(client.wait(run)) for run in runs} == {"succeeded"}
    client.delete(runs[0])
    assert backfill(client, year(2010), year(2011)) == (1, 2)
    assert backfill(client, datetime.now(UTC), datetime.now(UTC) + timedelta(days=900)) == (0, 0)


def test_four_eyes_shuts_out_the_author_and_whoever_backfilled(shared, client, organisation):
    bob, _ = (shared.client(member=name, organisation=organisation) for name in ("bob", "eve"))
    client.save(chain(start=trigger(cron=YEARLY), q=ask(four_eyes=True)))
    backfill(bob, year(2020), year(2020))
    run = client.when(client.list_runs()[-1], lambda now: now.waiting.approval_id)
    assert (run.started_by, client.approval(run).eligible) == ("bob", ["eve"])


def test_retention_forgets_ticks_with_their_runs_and_no_backfill_repeats_one(rig):
    client = rig.up(retention="1s")
    client.save(chain(start=trigger(cron=YEARLY, overlap="OVERLAP_ALLOW"), go=listen()))
    assert backfill(client, year(2020), year(2022)) == (3, 3)
    unfinished, *others = ticks(client)
    for tick in others:
        client.cancel(Run(id=tick.run_id))
    until(lambda: ticks(client) == [unfinished], seconds=10)
    with refused("INVALID_ARGUMENT", "value_out_of_range") as seen:
        backfill(client, year(2019), year(2020))
    assert "from 2020-01-01T00:00:00Z to 2021-01-01T00:00:00Z" in seen.message
    assert backfill(client, year(2018), year(2019)) == (2, 2)
    assert backfill(client, year(2022), year(2023)) == (1, 2)
