"""Milliseconds for a page of 50, with 1,000,000 runs and 100,000 approvals stored."""

from datetime import UTC, datetime, timedelta

from ripresa.v1.approval_service_pb2 import ListApprovalsRequest
from ripresa.v1.run_service_pb2 import ListRunsRequest
from tests.benchmarks.timing import id_at, milliseconds
from tests.support.flows import ask, call, chain

THEN = "(now() - n * interval '2 seconds')"


def fill(rig, client, runs):
    """Copies real rows. One run in ten is parked, and one in a thousand has failed."""
    client.save(chain("child"))
    client.run(chain("rare", sub=call("child")))
    client.decide(decided := client.run(chain(q=ask())))
    client.resume(decided)
    client.run(chain(q=ask()))
    rig.token("bob", ["approver"])
    outcome = "CASE WHEN mod(n, 10) = 0 THEN 'unfinished' WHEN mod(n, 1000) = 1 THEN 'failed'"
    labels = "jsonb_build_object('customer', mod(n, 50000)::text, 'region', mod(n, 3)::text)"
    columns = {"flow": "'flow' || mod(n, 97)", "outcome": outcome + " ELSE 'succeeded' END"}
    rig.multiply(
        "runs",
        runs,
        "outcome = 'succeeded'",
        id=id_at(THEN),
        labels=labels,
        key="n::text",
        started_at=THEN,
        reason="CASE WHEN mod(n, 1000) = 1 THEN 'ended_with_failure' ELSE reason END",
        message="CASE WHEN mod(n, 1000) = 1 THEN 'Out of stock' ELSE message END",
        **columns,
    )
    rig.sql(
        "INSERT INTO ripresa.waits SELECT r.id, w.organisation_id, 0, 'waiting', wake_at, 1, 1,"
        " (random() < 0.0005)::integer, false, '', w.node_id, kind, approval_id, NULL,"
        " w.continuation"
        " FROM ripresa.runs r, ripresa.waits w WHERE outcome = 'unfinished' AND r.id <> w.run_id"
    )
    pending = "CASE WHEN mod(n, 2) = 0 THEN 'pending' ELSE 'approved' END"
    rig.multiply(
        "approvals",
        runs // 10,
        "votes = 1",
        id=id_at(THEN),
        run_id=id_at(THEN),
        outcome=pending,
        votes="mod(n, 2)",
        settled_at="CASE WHEN mod(n, 2) = 1 THEN settled_at END",
    )
    rig.sql(
        "INSERT INTO ripresa.ballots SELECT id, 'ada', organisation_id FROM ripresa.approvals"
        " WHERE outcome = 'pending' ON CONFLICT DO NOTHING;"
        "INSERT INTO ripresa.votes"
        " SELECT id, 0, id, organisation_id, 'ada', '', true, '', NULL, now()"
        " FROM ripresa.approvals WHERE votes = 1 ON CONFLICT DO NOTHING"
    )
    rig.sql("VACUUM ANALYZE")


def measure(rig, scale):
    client, count = rig.client(rig.engine()), int(1_000_000 * scale)
    fill(rig, client, count)
    halfway = datetime.now(UTC) - timedelta(seconds=count)
    [parent] = client.list_runs(flow="rare")
    for name, (filters, finds_some) in {
        "all": ({}, True),
        "halfway back": ({"to_time": halfway}, True),
        "one flow": ({"flow": "flow7"}, True),
        "a rare flow": ({"flow": "rare"}, True),
        "failed": ({"states": ["RUN_STATE_FAILED"]}, True),
        "with an error": ({"with_error": True}, True),
        "waiting": ({"states": ["RUN_STATE_WAITING"]}, True),
        "running": ({"states": ["RUN_STATE_RUNNING"]}, False),
        "a common label": ({"labels": {"region": "1"}}, True),
        "a rare label": ({"labels": {"customer": "7"}}, True),
        "an absent label": ({"labels": {"customer": "x"}}, False),
        "a label, a flow and a state": (
            {"labels": {"region": "1"}, "flow": "flow1", "states": ["RUN_STATE_FAILED"]},
            True,
        ),
        "a key": ({"key": "7"}, True),
        "an absent key": ({"key": "x"}, False),
        "children": ({"parent_run_id": parent.id}, True),
        "stuck": ({"overdue_by": timedelta(minutes=1), "min_attempts": 1}, None),
    }.items():
        request = ListRunsRequest(**filters)
        assert finds_some in (None, bool(client.runs.ListRuns(request).runs)), name
        yield f"ListRuns, {name}, ms", milliseconds(lambda r=request: client.runs.ListRuns(r))

    bob = rig.client(member="bob", roles=["approver"])
    for name, (whose, filters, finds_some) in {
        "all": (client, {}, True),
        "a full inbox": (client, {"decidable": True}, True),
        "an empty inbox": (bob, {"decidable": True}, False),
        "by member and date": (
            client,
            {"decided_by": "ada", "to_time": halfway + timedelta(seconds=count * 0.9)},
            True,
        ),
        "by member, none rejected": (
            client,
            {"decided_by": "ada", "outcomes": ["APPROVAL_OUTCOME_REJECTED"]},
            False,
        ),
    }.items():
        request, rpc = ListApprovalsRequest(**filters), whose.approvals.ListApprovals
        assert bool(rpc(request).approvals) == finds_some, name
        yield f"ListApprovals, {name}, ms", milliseconds(lambda r=request, rpc=rpc: rpc(r))
