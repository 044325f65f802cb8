from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from engine_service.server import HANDLERS
from engine_service.store import schema
from engine_service.store.enrolment import directly
from engine_service.store.errors import MemberDeleted
from engine_service.store.tokens import Grant
from ripresa.v1.engine_service_pb2 import RunRequest
from ripresa.v1.flow_service_pb2 import GetFlowRequest
from tests.support.client import open_channel, refused, state
from tests.support.flows import ask, chain, delay, post
from tests.support.rig import new_database
from tests.support.shell import ROOT
from tests.support.waiting import until

MIGRATIONS = sorted(each.name for each in (ROOT / "engine_service/store/migrations").iterdir())


def test_several_may_migrate_at_once_and_a_newer_schema_is_refused(postgres):
    url = new_database(postgres.url)
    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(schema.migrate, [url] * 6)) == [[]] * 5 + [MIGRATIONS]
    with psycopg.connect(url) as connection:
        connection.execute("INSERT INTO ripresa.migrations VALUES ('9999_future.sql')")
    with pytest.raises(schema.UnusableDatabase, match="newer"):
        schema.migrate(url)


def test_concurrent_runs_share_commits_and_one_bad_write_fails_alone(rig):
    proxy = rig.proxy()
    client = rig.client(rig.engine(database_url=proxy.url))
    client.save(chain())
    rig.sql("ALTER TABLE ripresa.runs ADD CHECK (request_id <> '7')")
    first = proxy.hold(b'"number":1,')
    calls = [client.engine.Run.future(RunRequest(flow="flow"))]
    first.caught()
    calls += [
        client.engine.Run.future(RunRequest(flow="flow", request_id=str(n))) for n in range(64)
    ]
    client.flows.GetFlow(
        GetFlowRequest(name="flow")
    )  # By its answer, the calls before have arrived.
    first.release()
    with refused("INTERNAL", "internal"):
        calls.pop(8).result()
    assert {state(call.result().run) for call in calls} == {"succeeded"}
    [(runs, commits)] = rig.sql("SELECT count(*) n, count(DISTINCT xmin::text) FROM ripresa.runs")
    assert (runs, commits < 20, rig.count("waits")) == (64, True, 0)


def test_plans_made_on_empty_tables_read_only_the_rows_that_they_need(rig, mock):
    rig.sql("ANALYZE")
    for table in ("runs", "waits", "steps", "approvals"):
        rig.sql(f"ALTER TABLE ripresa.{table} SET (autovacuum_enabled = false)")
    client = rig.up(inline_delay_seconds=0.01)
    client.save(chain(q=ask(), a=post(mock.endpoint().url), pause=delay(0.02)))

    def one_run():
        client.decide(run := client.run("flow"))
        assert state(client.wait(run)) == "succeeded"
        client.steps(run.id)

    one_run()
    parked = client.run("flow")
    for table, key in {
        "runs": "id",
        "waits": "run_id",
        "steps": "run_id",
        "approvals": "id",
    }.items():
        rig.multiply(table, 5_000, **{key: "gen_random_uuid()"})
    for _ in range(10):
        one_run()
    assert state(client.get(parked)) == "waiting"
    for service in rig.engines + rig.workers:
        service.stop()  # A backend reports its counts when it exits.
    counts = "SELECT relname, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables"
    until(lambda: dict(rig.sql(counts))["waits"] > 100)
    assert {table: rows for table, rows in rig.sql(counts) if rows > 4000} == {}


def test_reflection_lists_every_service_without_a_token(shared):
    with open_channel(shared.engines[0].address) as channel:
        listed = ProtoReflectionDescriptorDatabase(channel).get_services()
    assert {service.full_name for service in HANDLERS} | {"grpc.health.v1.Health"} < set(listed)


def test_a_token_for_a_member_who_is_gone_raises_the_stores_own_error(rig):
    [(organisation_id,)] = rig.sql("SELECT min(id) FROM ripresa.organisations")
    with pytest.raises(MemberDeleted):
        directly(rig.url, lambda store: store.tokens.add(Grant(organisation_id, "gone"), "secret"))
