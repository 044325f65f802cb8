"""Hot statements are planned once, so a plan must be good whatever the tables held then."""

import itertools
import re

import psycopg
import pytest

from engine_service.store.commits import RARER_SECTIONS, statement_with
from engine_service.store.statements import Statement, statements
from gateway_worker import waits as worker
from service_common.sessions import PLAN_ONCE
from tests.support.calling_in import agent_token
from tests.support.flows import act, ask, assign, chain, listen, post, trigger
from tests.support.shell import ROOT

HOT = {
    "approvals": "read change amend savers to_mail mailed withdraw withdraw_all_of",
    "commands": "take renew finish lapse cancel read ended with_queued of_run",
    "commit": "commit",
    "connections": "read",
    "deliveries": "has_receipt",
    "flows": "versions",
    "members": "directory part_of_directory",
    "permits": "leave",
    "places": "join position any_in",
    "relocations": "rewrite",
    "routes": "listening keep has_kept hand_over",
    "runs": "read by_key by_request delete children unfinished_below",
    "signals": "add oldest unread graph",
    "sign_ins": "bearer end",
    "steps": "page",
    "tokens": "add_links",
    "waits": "claim renew close wake lock request_cancel is_cancel_requested"
    " nudged clear_nudge retry_now reopen versions",
}
FRESH = "gen_random_uuid()"
# The tables that grow with the runs, and what makes a copy of a row distinct.
GROWING = {
    "runs": {"id": FRESH, "key": "n::text"},
    "waits": {"run_id": FRESH, "wake_at": "now() + n * interval '1 ms'"},
    "steps": {"run_id": FRESH},
    "parts": {"run_id": "(SELECT run_id FROM ripresa.parts LIMIT 1)", "number": "n + 100"},
    "signals": {"run_id": FRESH},
    "approvals": {"id": FRESH, "run_id": FRESH},
    "votes": {"approval_id": FRESH, "id": FRESH},
    "ballots": {"approval_id": FRESH},
    "places": {"run_id": FRESH, "key": "n::text"},
    "permits": {"run_id": FRESH, "ticket": "n + 100", "attempt": "NULL"},
    "commands": {"run_id": FRESH, "state": "(ARRAY['queued', 'out'])[1 + n % 2]"},
    "receipts": {"digest": "int4send(n)"},
    "kept_signals": {"key": "n::text"},
    "sessions": {"hash": "int4send(n)"},
}
# What tells a lookup from a trawl through all of an organisation's rows, for each index.
NEEDS = {
    "runs_pkey": "id",
    "runs_by_request": "request_id",
    "runs_by_key": "key",
    "runs_holding_key": "key",
    "runs_by_parent": "parent_run_id",
    "waits_pkey": "run_id",
    "waits_by_wake_at": "wake_at",
    "waits_by_organisation": "organisation_id",
    "steps_pkey": "run_id",
    "parts_pkey": "run_id",
    "signals_pkey": "id",
    "signals_by_run": "run_id",
    "approvals_pkey": "id",
    "approvals_by_run": "run_id",
    "votes_pkey": "approval_id",
    "places_pkey": "run_id",
    "places_in_order": "key",
    "permits_by_visit": "run_id",
    "ballots_pkey": "approval_id",
    "commands_pkey": "run_id",
    "commands_queued": "organisation_id,?",
    "commands_out": "lease_until",
    "receipts_pkey": "digest",
    "kept_signals_pkey": "key",
    "sessions_pkey": "hash",
}


def scans(plan, is_limited=False):
    """All but those that read only the first entries of an index, as a `min` does."""
    kind = plan["Node Type"]
    if "Scan" in kind and (not is_limited or plan.keys() & {"Index Cond", "Filter"}):
        yield plan
    for below in plan.get("Plans", ()):
        yield from scans(below, kind == "Limit" or (is_limited and kind == "Result"))


def trawls(rig, settings, statement):
    with rig.connect(autocommit=True) as connection:
        connection.execute(settings)
        connection.execute(b"PREPARE it AS " + statement.numbered)
        nulls = ", ".join(["NULL"] * len(statement.parameters))
        [([found],)] = connection.execute(f"EXPLAIN (FORMAT JSON) EXECUTE it({nulls})")
    for scan in scans(found["Plan"]):
        index, condition = scan.get("Index Name", ""), scan.get("Index Cond", "")
        if index.startswith(tuple(GROWING)):
            if not re.search(rf"\({NEEDS.get(index, '-')} ", condition):
                yield f"{index} {condition}"
        elif scan["Node Type"] == "Seq Scan" and scan["Relation Name"] in GROWING:
            yield scan["Relation Name"]


def mixes_of_the_commit():
    runs = ["new", "stored", "stored ends", "new stored", "new stored ends"]
    for which, waits, rarer in itertools.product(runs, ["", "waits"], ["", *RARER_SECTIONS]):
        needed = {"": "", "approvals": "", "family": "new stored"}.get(rarer, "stored")
        if set(needed.split()) <= set(which.split()):
            yield frozenset(f"{which} {waits} {rarer}".split())


@pytest.mark.parametrize("history", ["new", "one row", "large", "drained", "nearly drained"])
def test_no_hot_statement_trawls_a_table_that_grows(rig, mock, history):
    if history != "new":
        client = rig.client(rig.engine())
        rig.token("bob")
        large = assign(text="x" * 40_000)
        run = client.run(
            chain(
                start=trigger(key="k", concurrency=[{"limit": 1}]),
                large=large,
                q=ask(quorum=2),
                go=listen(),
            )
        )
        client.manage("SaveConnection", name="api", origin=mock.endpoint().url, rate="1/d")
        client.run(chain(send=post("", connection="api")))
        client.decide(run)
        client.signal(run)
        agent_token(client)
        client.run(chain(do=act()))
        rig.sql("INSERT INTO ripresa.receipts VALUES ('')")
        rig.sql("INSERT INTO ripresa.kept_signals VALUES (1, 'flow', 'k', 'r', 1, 'go', '', '')")
        rig.sql(
            "INSERT INTO ripresa.sessions SELECT '', id, NULL, now() FROM ripresa.tokens LIMIT 1"
        )
        for table, columns in GROWING.items() if history != "one row" else ():
            rig.multiply(table, 20_000, **columns)
        # These are queues: mostly dead rows, which the planner takes for a small table.
        for table, key in {
            "waits": "run_id",
            "ballots": "approval_id",
            "commands": "run_id",
        }.items():
            if left := {"drained": "0", "nearly drained": "01"}.get(history):
                rig.sql(f"DELETE FROM ripresa.{table} WHERE {key}::text > '{left}'")
        rig.sql("VACUUM (ANALYZE, TRUNCATE false)")
    hot = {
        f"{file}.{name}": (PLAN_ONCE, statements(file)[name])
        for file, names in HOT.items()
        for name in names.split()
    }
    for mix in mixes_of_the_commit() if history == "drained" else ():
        hot[f"commit of {sorted(mix)}"] = (PLAN_ONCE, statement_with(mix))
    hot["pick"] = (worker.PLAN_ONCE, Statement((ROOT / "gateway_worker/pick.sql").read_text()))
    assert [(name, each) for name in hot for each in trawls(rig, *hot[name])] == []


def test_a_page_of_the_audit_log_reads_only_its_rows_though_the_statistics_are_old(rig):
    rig.sql("ALTER TABLE ripresa.audit SET (autovacuum_enabled = false)")
    rig.sql(
        "INSERT INTO ripresa.audit (organisation_id, actor, via, action, subject, detail)"
        " SELECT 1, 'ada', '', 'SaveFlow', n, '{}' FROM generate_series(1, 20000) n"
    )
    values = {"organisation_id": 1, "before": 15_000, "count": 201, "since": None, "until": None}
    values |= dict.fromkeys(["actor", "action", "subject"], "")
    with rig.connect(cursor_factory=psycopg.ClientCursor) as connection:
        connection.execute(PLAN_ONCE)
        explain = f"EXPLAIN (ANALYZE, FORMAT JSON) {statements('audit')['list'].text}"
        [([found],)] = connection.execute(explain, values)
    assert [scan["Actual Rows"] for scan in scans(found["Plan"])] == [201]
