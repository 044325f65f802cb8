"""A pooler in front of PostgreSQL, and a replica behind it."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ripresa_cli.local.postgres import find_binaries, private_postgres
from ripresa_cli.local.processes import Process, free_port
from tests.support.client import refused, state
from tests.support.flows import ask, call, chain, delay, end, listen, output, post
from tests.support.mock import Answer
from tests.support.rig import Rig
from tests.support.waiting import until

PGBOUNCER = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")


def answers(url):
    try:
        return psycopg.connect(url).close() is None
    except psycopg.OperationalError:
        return False


@pytest.fixture
def pooled(rig):
    """The URL of the rig's database behind PgBouncer in transaction mode."""
    if not (PGBOUNCER or os.environ.get("NEEDS_PGBOUNCER")):
        pytest.skip("needs pgbouncer")
    direct, port = conninfo_to_dict(rig.url), free_port()
    folder = Path(rig.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    folder.chmod(0o755)
    (folder / "pgbouncer.ini").write_text(
        f"[databases]\npooled = {make_conninfo(**direct)}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
        "default_pool_size = 6\nserver_round_robin = 1\n"
    )
    owner = pwd.getpwuid(Path(direct["host"]).stat().st_uid)
    account = "" if os.geteuid() else f"{owner.pw_uid}:{owner.pw_gid}"
    rig.callback(
        Process([PGBOUNCER, "--quiet", str(folder / "pgbouncer.ini")], account=account).kill
    )
    url = f"host=127.0.0.1 port={port} dbname=pooled user=ripresa"
    until(lambda: answers(url))
    return url


@pytest.mark.parametrize("write", ["signal", "decide", "resume"])
def test_behind_pgbouncer_a_locked_row_holds_up_no_batch_for_long(rig, pooled, write):
    client, stranger = rig.client(rig.engine(database_url=pooled)), rig.client(organisation="other")
    run = client.run(chain(q=ask()))
    with rig.connect() as holder:
        holder.execute("SELECT FROM ripresa.waits FOR UPDATE")
        with refused("NOT_FOUND", "run_not_found"):
            stranger.signal(run)
        if write == "resume":
            assert client.resume(run) == ["unavailable"]
        else:
            with refused("UNAVAILABLE", "store_unavailable"):
                getattr(client, write)(run)


def test_everything_works_behind_pgbouncer_in_transaction_mode(rig, pooled, mock):
    client = rig.up(database_url=pooled, inline_delay_seconds=0.01)
    client.save(chain("child", a=post(mock.endpoint().url), pause=delay(0.05)))
    client.save(chain(q=ask(), go=listen(), sub=call("child"), done=end("{{ steps.go }}")))

    def see_through(number):
        client.decide(run := client.run("flow"))
        client.signal(run, payload=number)
        return output(client.wait(run))

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(see_through, range(48))) == list(range(48))
    assert len(client.list_runs(states=["RUN_STATE_SUCCEEDED"])) == 96
    assert '"error"' not in rig.engines[0].log.read_text() + rig.workers[0].log.read_text()


def test_behind_pgbouncer_a_databases_own_settings_do_not_apply_either(rig, pooled):
    name = conninfo_to_dict(rig.url)["dbname"]
    for setting in (
        "statement_timeout = '20ms'",
        "synchronous_commit = off",
        "default_transaction_isolation = serializable",
    ):
        rig.sql(f"ALTER DATABASE {name} SET {setting}")
    rig.sql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    rig.require_patient_durable_commits()
    client = rig.up(database_url=pooled)
    client.decide(run := client.run(chain(q=ask())))
    assert state(client.wait(run)) == "succeeded"


def test_runs_outlive_the_promotion_of_a_synchronous_replica(tmp_path, mock):
    (first := tmp_path / "first").mkdir(), (second := tmp_path / "second").mkdir()
    with private_postgres(first) as primary, Rig(primary.url, tmp_path) as rig:
        copy = [find_binaries() / "pg_basebackup", "-R", "-c", "fast", "-d", primary.url]
        subprocess.run([*copy, "-D", second / "postgres"], check=True)
        owner = (first / "postgres").stat()
        for path in (second / "postgres").rglob("*"):
            os.chown(path, owner.st_uid, owner.st_gid)
        replica = rig.enter_context(private_postgres(second))
        rig.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        rig.sql("SELECT pg_reload_conf()")
        until(lambda: rig.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)])

        hosts = ",".join(conninfo_to_dict(each.url)["host"] for each in (primary, replica))
        client = rig.up(
            database_url=make_conninfo(rig.url, host=hosts, target_session_attrs="read-write")
        )
        server = mock.endpoint(Answer(gate=(gate := threading.Event())))
        parked = client.run(chain(q=ask()))
        busy = client.run(chain(a=post(server.url), b=post(server.url)), detach=True)
        server.called()
        primary.process.signal(signal.SIGQUIT)
        gate.set()
        with psycopg.connect(replica.url) as connection:
            connection.execute("SELECT pg_promote()")
        client.decide(parked)
        assert [state(client.wait(run)) for run in (parked, busy)] == ["succeeded"] * 2
        assert len(server.calls) == 2
