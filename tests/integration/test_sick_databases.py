"""Databases that are read-only, short of rights or room, or set up for someone else's needs."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import psycopg
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from psycopg.conninfo import make_conninfo

from engine_service.store import schema
from tests.support.client import open_channel, state
from tests.support.flows import ask, chain, delay, end, graph, listen, output, post
from tests.support.mock import Answer
from tests.support.proxy import RENEW
from tests.support.rig import Rig, new_database
from tests.support.waiting import until

TEXT = "€ 日本 \\ 'x' \U0001f600"


def is_serving(engine):
    with open_channel(engine.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return health.status == health.SERVING


def as_own_role(rig, options=""):
    """Has the services connect as a role that is no superuser, and gives its name."""
    role = f"role_{uuid.uuid4().hex}"
    rig.sql(f"CREATE ROLE {role} LOGIN {options}; GRANT USAGE ON SCHEMA ripresa TO {role}")
    for kind in ("TABLES", "SEQUENCES"):
        rig.sql(f"GRANT ALL ON ALL {kind} IN SCHEMA ripresa TO {role}")
    rig.settings["database_url"] = make_conninfo(rig.url, user=role)
    return role


# How each begins and ends, and what a caller is told meanwhile. Sessions that began while the
# database was read-only stay so, and nothing ends them.
ILLNESSES = {
    "read-only": (
        "ALTER ROLE {0} SET default_transaction_read_only = on",
        "ALTER ROLE {0} RESET default_transaction_read_only",
    ),
    "lacks a right": (
        "REVOKE INSERT ON ripresa.steps FROM {0}",
        "GRANT INSERT ON ripresa.steps TO {0}",
    ),
    "disk is full": (
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN RAISE disk_full; END $$;"
        "CREATE TRIGGER no_room BEFORE INSERT ON ripresa.steps EXECUTE FUNCTION no_room()",
        "DROP FUNCTION no_room CASCADE",
    ),
}


def test_runs_wait_out_a_database_that_takes_no_writes_and_health_says_so(postgres, tmp_path, mock):
    """Side by side, as each spends its time waiting."""

    def case(cause):
        (folder := tmp_path / cause).mkdir()
        with Rig(postgres.url, folder, forks=True) as rig:
            fall_ill_and_recover(rig, mock, cause)

    with ThreadPoolExecutor(len(ILLNESSES)) as pool:
        list(pool.map(case, ILLNESSES))


def fall_ill_and_recover(rig, mock, cause):
    role, (falls_ill, recovers) = as_own_role(rig), ILLNESSES[cause]
    client = rig.up(poll_seconds=0.1, inline_delay_seconds=0.01)
    server = mock.endpoint(Answer(body=7, gate=(gate := threading.Event())))
    wired = graph(
        "start>call call>done call.error>undo",
        call=post(server.url),
        done=end("{{ steps.call.body }}"),
        undo=end("undone"),
    )
    busy, parked = client.run(wired, detach=True), client.run(chain(pause=delay(2)))
    server.called()
    rig.sql(falls_ill.format(role))
    rig.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s", role)
    gate.set()
    with pytest.raises(grpc.RpcError, match=f"UNAVAILABLE(.|\n)*{cause}"):
        client.run(chain())
    until(lambda: not is_serving(rig.engines[0]))
    assert (state(client.get(busy)), rig.row(parked).attempts) == ("running", 0)

    rig.sql(recovers.format(role))
    until(lambda: is_serving(rig.engines[0]))
    assert (output(client.wait(busy)), len(server.calls)) == (7, 1)
    assert state(client.wait(client.run(chain(pause=delay(0.02))))) == "succeeded"
    assert state(client.wait(parked)) == "succeeded"
    assert "broke" not in rig.engines[0].log.read_text() + rig.workers[0].log.read_text()


def test_a_claim_that_only_the_engine_could_not_renew_is_not_voided(rig, mock):
    role, proxy = as_own_role(rig), rig.proxy()
    rig.settings |= {"claim_seconds": 3, "inline_delay_seconds": 0.01}
    client = rig.client(rig.engine(database_url=make_conninfo(proxy.url, user=role)))
    worker = rig.worker(database_url=rig.url)
    server = mock.endpoint(Answer(gate=(gate := threading.Event())))
    run = client.run(chain(call=post(server.url)), detach=True)
    until(lambda: "working for" in worker.log.read_text())
    rig.sql(f"REVOKE UPDATE ON ripresa.waits FROM {role}")
    until(lambda: rig.row(run).due_in < -1.5)
    # The worker is picking again before the engine has renewed.
    (renewal := proxy.hold(RENEW)).caught()
    rig.sql(f"GRANT UPDATE ON ripresa.waits TO {role}")
    client.wait(client.run(chain(pause=delay(0.02))))
    renewal.release()
    assert (rig.row(run).epoch, rig.row(run).attempts) == (0, 0)
    gate.set()
    assert (state(client.wait(run)), len(server.calls)) == ("succeeded", 1)


def test_everything_works_on_sql_ascii_under_a_roles_odd_settings_and_few_connections(
    postgres, tmp_path
):
    with Rig(postgres.url, tmp_path, encoding="SQL_ASCII", forks=True) as rig:
        role = as_own_role(rig, "CONNECTION LIMIT 6")
        settings = {
            "statement_timeout": "20ms",
            "lock_timeout": "1ms",
            "idle_session_timeout": "100ms",
            "idle_in_transaction_session_timeout": "100ms",
            "default_transaction_isolation": "serializable",
            "synchronous_commit": "off",
            "search_path": "",
            "bytea_output": "escape",
            "IntervalStyle": "sql_standard",
            "DateStyle": "German",
            "TimeZone": "Asia/Kathmandu",
            "standard_conforming_strings": "off",
            "extra_float_digits": "-15",
        }
        if rig.sql("SELECT FROM pg_settings WHERE name = 'transaction_timeout'"):
            settings["transaction_timeout"] = "20ms"
        for name, value in settings.items():
            rig.sql(f"ALTER ROLE {role} SET {name} = '{value}'")
        rig.require_patient_durable_commits()
        client = rig.up(inline_delay_seconds=0.01)
        client.save(
            chain(q=ask(TEXT), go=listen(TEXT), wait=delay(0.05), done=end("{{ steps.go }}"))
        )

        def see_through(_):
            client.decide(run := client.run("flow", labels={"a": TEXT}), comment=TEXT)
            client.signal(run, TEXT, TEXT)
            return output(client.wait(run))

        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(see_through, range(8))) == [TEXT] * 8
        assert [run.labels["a"] for run in client.list_runs(labels={"a": TEXT})] == [TEXT] * 8
        assert client.list_runs(overdue_by={"seconds": 60}) == []
        assert {(each.title, each.decisions[0].comment) for each in client.list_approvals()} == {
            (TEXT, TEXT)
        }
        assert client.manage("CreateToken", member="ada").secret
        assert "cannot" not in rig.engines[0].log.read_text() + rig.workers[0].log.read_text()


def test_a_new_latin1_database_is_refused_before_anything_is_stored(postgres):
    url = new_database(postgres.url, "LATIN1")
    with pytest.raises(schema.UnusableDatabase, match=r"LATIN1.*UTF8"):
        schema.migrate(url)
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT to_regnamespace('ripresa')").fetchone() == (None,)


def test_a_latin1_database_that_is_in_use_opens_and_names_the_text_it_cannot_hold(
    postgres, tmp_path, monkeypatch
):
    monkeypatch.setattr(schema, "_ENCODINGS", ["LATIN1"])
    with Rig(postgres.url, tmp_path, encoding="LATIN1", forks=True) as rig:
        client = rig.client(rig.engine())
        assert output(client.run(chain(done=end("{{ input }}")), TEXT, labels={"a": "é"})) == TEXT
        with pytest.raises(grpc.RpcError, match="encoding cannot hold this text"):
            client.run(chain(), labels={"a": "€"})
        assert (rig.count("runs"), is_serving(rig.engines[0])) == (1, True)
        assert "LATIN1" in rig.engines[0].log.read_text()
