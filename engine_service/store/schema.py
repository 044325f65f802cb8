"""Brings a database's schema up to date."""

from importlib.resources import files

import psycopg

OLDEST_POSTGRESQL = 14
_LOCK = int.from_bytes(b"ripresa")


class UnusableDatabase(Exception):
    pass


def migrate(url: str) -> list[str]:
    """Applies the migrations that are missing, all or none, and returns their names."""
    folder = files(__package__) / "migrations"
    known = sorted(file.name for file in folder.iterdir() if file.name.endswith(".sql"))
    with psycopg.connect(url, connect_timeout=10, prepare_threshold=None) as connection:
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        if (major := connection.info.server_version // 10_000) < OLDEST_POSTGRESQL:
            raise UnusableDatabase(f"PostgreSQL {major} is too old: {OLDEST_POSTGRESQL} is needed")
        # Several engines may start at once, and one that stalls must not hold up the others.
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = '5s'")
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
        applied = _applied(connection)
        if newer := applied.difference(known):
            raise UnusableDatabase(f"the schema is newer than this version knows: {min(newer)}")
        missing = [name for name in known if name not in applied]
        for name in missing:
            connection.execute((folder / name).read_bytes())
            connection.execute("INSERT INTO ripresa.migrations (name) VALUES (%s)", [name])
        return missing


def _applied(connection: psycopg.Connection[tuple[str, ...]]) -> set[str]:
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
