"""A database of its own, and as many real engines and workers on it as a test wants."""

import contextlib
import functools
import os
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import namedtuple_row

from engine_service.api.access import ROLES
from engine_service.store import enrolment, schema
from engine_service.store.members import Member
from engine_service.store.tokens import new_secret
from engine_service.store.vault import new_key
from ripresa_cli.local.processes import Process, free_port, ripresa
from ripresa_cli.local.stack import wait_until_listening, wait_until_serving
from tests.support.client import Client, open_channel
from tests.support.forking import Forked, can_fork
from tests.support.proxy import Proxy


def clean_environment(**settings):
    inherited = {name: os.environ[name] for name in os.environ if not name.startswith("RIPRESA_")}
    if binaries := os.environ.get("RIPRESA_POSTGRES_BIN"):
        inherited["RIPRESA_POSTGRES_BIN"] = binaries
    return inherited | {
        name if name.isupper() else f"RIPRESA_{name.upper()}": str(value)
        for name, value in settings.items()
    }


def new_database(server_url, encoding="UTF8", template="template0"):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING '{encoding}'")
    return make_conninfo(server_url, dbname=name)


@functools.cache
def _migrated_template(server_url):
    """The name of a database with the whole schema, which is quicker to copy than to make again."""
    schema.migrate(url := new_database(server_url))
    return conninfo_to_dict(url)["dbname"]


class Service(Process):
    def __init__(self, name, log, forks=False, **settings):
        self.address, self.log = settings["address"], log
        self._name, self._environment = name, clean_environment(**settings)
        self._forks = forks and can_fork(self._environment)
        self._file = log.open("ab")
        streams = {"stdout": self._file, "stderr": self._file}
        super().__init__(ripresa(name), env=self._environment, **streams)

    def start(self):
        if self._forks:
            self._child = Forked([self._name], self._environment, Path.cwd(), self.log, self.log)
        else:
            super().start()

    def close(self):
        self.kill()
        self._file.close()


class Engine(Service):
    def restart(self, how=signal.SIGKILL):
        self.stop() if how == signal.SIGTERM else self.kill()
        self.start()
        wait_until_serving(self.address, self)


class Rig(contextlib.ExitStack):
    """Settings go by their short names: `claim_seconds=2` is `RIPRESA_CLAIM_SECONDS=2`.

    With `forks`, its services start as forks. That is no good for measuring them, since they
    share memory and are not this process's children.
    """

    def __init__(
        self, server_url, folder, restore=None, encoding="UTF8", migrate=schema.migrate, forks=False
    ):
        super().__init__()
        self.forks = forks
        is_usual = (restore, encoding, migrate) == (None, "UTF8", schema.migrate)
        template = _migrated_template(server_url) if is_usual else "template0"
        self.url = new_database(server_url, encoding, template)
        self.settings = {
            "database_url": self.url,
            "http_allow": "127.0.0.1",
            "secret_keys": new_key(),
        }
        self.engines, self.workers = [], []
        self._folder = folder
        if restore:
            restore(self.url)
        migrate(self.url)
        self.worker_token, self.owner_token = new_secret(), new_secret()
        enrolment.enrol(
            self.url, "acme", {}, {"worker": self.worker_token, "owner": self.owner_token}
        )
        self._connection = self.enter_context(self.connect(autocommit=True))

    def up(self, **settings):
        """An engine and a worker, and a client that holds every role."""
        self.settings |= settings
        self.worker(self.engine())
        return self.client()

    def engine(self, *, wait=True, **settings):
        log = self._folder / f"engine-{len(self.engines)}.log"
        settings = {"address": f"127.0.0.1:{free_port()}"} | self.settings | settings
        self.engines.append(engine := Engine("engine", log, self.forks, **settings))
        self.callback(engine.close)
        if wait:
            wait_until_serving(engine.address, engine)
        return engine

    def worker(self, engine=None, **settings):
        log = self._folder / f"worker-{len(self.workers)}.log"
        own = {"address": (engine or self.engines[0]).address, "token": self.worker_token}
        worker = Service("worker", log, self.forks, **self.settings | own | settings)
        self.workers.append(worker)
        self.callback(worker.close)
        return worker

    def console(self, **settings):
        """The URL of a console, which is told where the first engine is and no secret."""
        address = settings.setdefault("console_address", f"127.0.0.1:{free_port()}")
        log = self._folder / "console.log"
        console = Service("console", log, self.forks, address=self.engines[0].address, **settings)
        self.callback(console.close)
        wait_until_listening(address, console)
        return f"http://{address}"

    def token(self, member="ada", roles=ROLES, organisation="acme", **fields):
        members = {(token := new_secret()): Member(member, list(roles), **fields)}
        # It runs an event loop, and this thread may have one already.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(enrolment.enrol, self.url, organisation, members, {}).result()
        return token

    def client(self, engine=None, token=None, headers=(), **member):
        channel = self.enter_context(open_channel((engine or self.engines[0]).address))
        return Client(channel, token or self.token(**member), **dict(headers))

    def proxy(self):
        return self.enter_context(contextlib.closing(Proxy(self.url)))

    def proxied(self, **settings):
        """A proxy, and a client of an engine that reaches the database through it."""
        self.settings |= settings
        proxy = self.proxy()
        return proxy, self.client(self.engine(database_url=proxy.url))

    def connect(self, **options):
        return psycopg.connect(
            self.url, row_factory=namedtuple_row, client_encoding="utf8", **options
        )

    def sql(self, statement, *parameters):
        cursor = self._connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM ripresa.{table}")[0][0]

    def multiply(self, table, times, where="true", **columns):
        """Copies a table's newest row, with these columns computed afresh from its number `n`."""
        names = self.sql(
            "SELECT column_name FROM information_schema.columns WHERE table_schema = 'ripresa'"
            " AND table_name = %s AND is_generated = 'NEVER' AND is_identity = 'NO'",
            table,
        )
        values = {name: columns.get(name, name) for (name,) in names}
        newest = (
            f"SELECT * FROM ripresa.{table} WHERE {where} ORDER BY xmin::text::bigint DESC LIMIT 1"
        )
        self.sql(
            f"INSERT INTO ripresa.{table} ({', '.join(values)}) SELECT {', '.join(values.values())}"
            f" FROM ({newest}) model, generate_series(1, {times}) n"
        )

    def row(self, run):
        """The run's wait row, with `due_in` seconds."""
        found = self.sql(
            "SELECT *, extract(epoch FROM wake_at - now())::float AS due_in"
            " FROM ripresa.waits WHERE run_id = %s",
            run.id,
        )
        return found[0] if found else None

    def require_patient_durable_commits(self):
        """Makes each commit of a walk take 30 ms, and refuses one that would not await the disk."""
        self.sql(
            "CREATE FUNCTION slowly() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            " ASSERT current_setting('synchronous_commit') = 'on';"
            " ASSERT current_setting('transaction_isolation') = 'read committed';"
            " PERFORM pg_sleep(0.03); RETURN NULL; END $$;"
            "CREATE TRIGGER slowly AFTER INSERT ON ripresa.steps EXECUTE FUNCTION slowly()"
        )

    @contextlib.contextmanager
    def breaking(self, run):
        """Makes the store refuse this run's commits, and no other's."""
        self.sql(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
            " AS $$ BEGIN RAISE 'refused by the test'; END $$;"
            + "".join(
                f"CREATE TRIGGER refuse BEFORE INSERT ON ripresa.{table} FOR EACH ROW"
                f" WHEN (NEW.run_id = '{run.id}') EXECUTE FUNCTION refuse();"
                for table in ("waits", "steps")
            )
        )
        yield
        self.sql("DROP FUNCTION refuse CASCADE")
