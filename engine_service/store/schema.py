"""Brings a database's schema up to date."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

import psycopg
import tenacity

from engine_service.logs import log
from service_common.sessions import lift_timeouts

OLDEST_POSTGRESQL = 14
_LOCK = int.from_bytes(b"ripresa")
# The encodings that can hold any text. SQL_ASCII keeps the bytes that it is given.
_ENCODINGS = ("UTF8", "SQL_ASCII")


class UnusableDatabase(Exception):
    pass


@contextmanager
def transaction(url: str) -> Iterator[psycopg.Connection]:
    """On a connection of its own, for the work that comes before an engine's pool."""
    with psycopg.connect(
        url, connect_timeout=10, prepare_threshold=None, client_encoding="utf8"
    ) as connection:
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        if (major := connection.info.server_version // 10_000) < OLDEST_POSTGRESQL:
            raise UnusableDatabase(f"PostgreSQL {major} is too old: {OLDEST_POSTGRESQL} is needed")
        # Several engines may start at once, and one that stalls must not hold up the others.
        connection.execute(
            f"{lift_timeouts(connection, 'LOCAL')} SET LOCAL lock_timeout = 0;"
            " SET LOCAL idle_in_transaction_session_timeout = '5s'"
        )
        yield connection


# Running engines lock the tables in more than one order: a vote takes `approvals` first, and a
# commit `waits`. So a migration that alters both can deadlock with one, and be the one to yield.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(psycopg.errors.DeadlockDetected),
    stop=tenacity.stop_after_attempt(5),
    reraise=True,
)
def migrate(url: str) -> list[str]:
    """Applies the migrations that are missing, all or none, and returns their names."""
    folder = files(__package__) / "migrations"
    known = sorted(file.name for file in folder.iterdir() if file.name.endswith(".sql"))
    with transaction(url) as connection:
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        applied = _applied(connection)
        if newer := applied.difference(known):
            raise UnusableDatabase(f"the schema is newer than this version knows: {min(newer)}")
        if (encoding := connection.info.parameter_status("server_encoding")) not in _ENCODINGS:
            trouble = f"its encoding, {encoding}, cannot hold all text"
            if not applied:
                raise UnusableDatabase(f"{trouble}; create one with ENCODING 'UTF8'")
            # It holds someone's runs, which must still open.
            log.warning("the database: %s; restore a dump into one with ENCODING 'UTF8'", trouble)
        missing = [name for name in known if name not in applied]
        for name in missing:
            connection.execute((folder / name).read_bytes())
            connection.execute("INSERT INTO ripresa.migrations (name) VALUES (%s)", [name])
        return missing


def _applied(connection: psycopg.Connection) -> set[str]:
    # `IF NOT EXISTS` would need the right to create even when there is nothing to create.
    [(schema, table)] = connection.execute(
        "SELECT (SELECT oid FROM pg_namespace WHERE nspname = 'ripresa'),"
        " (SELECT 1 FROM pg_tables WHERE schemaname = 'ripresa' AND tablename = 'migrations')"
    )
    if not schema:
        connection.execute("CREATE SCHEMA ripresa")
    if not table:
        connection.execute(
            "CREATE TABLE ripresa.migrations"
            " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
    return {name for (name,) in connection.execute("SELECT name FROM ripresa.migrations")}
