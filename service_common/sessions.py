"""How a service connects to PostgreSQL, and what it sets for its session.

A role or a database may have settings of its own, which are meant for people's queries. Those that
would harm a run are undone.
"""

from typing import Any

import psycopg

CONNECTION_OPTIONS: dict[str, Any] = {
    "autocommit": True,
    "client_encoding": "utf8",
    "connect_timeout": 5,
    # Notice within about ten seconds a server that vanished without closing the connection.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}

# Planning our statements costs more than running them, so each is planned once. A plan that is made
# while a table is tiny must stay good when it is large, so no plan may scan a table.
PLAN_ONCE = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"


async def is_pooled(connection: psycopg.AsyncConnection[Any]) -> bool:
    """Whether a pooler such as PgBouncer stands between us and the server.

    Behind one, each transaction may get another session, so nothing can be kept in the session:
    no setting and no prepared statement. A pooler makes up the process id that it tells its
    clients, which is how we know it.
    """
    query = f"{lift_timeouts(connection, 'LOCAL')} SELECT pg_backend_pid()"
    cursor = await connection.execute(query, prepare=False)
    await cursor.set_result(-1)
    return await cursor.fetchone() != (connection.info.backend_pid,)


def own_timeouts(connection: psycopg.BaseConnection[Any], scope: str) -> str:
    """SQL by which a statement may run for any time, but waits only briefly for a lock."""
    return f"{lift_timeouts(connection, scope)} SET {scope} lock_timeout = '500ms';"


def lift_timeouts(connection: psycopg.BaseConnection[Any], scope: str) -> str:
    """SQL that undoes the timeouts of a role or database. `scope` is `SESSION` or `LOCAL`.

    They would stop the same large commit for ever.
    """
    names = ["statement_timeout", "idle_session_timeout", "idle_in_transaction_session_timeout"]
    if connection.info.server_version >= 170_000:
        names.insert(1, "transaction_timeout")
    return "".join(f"SET {scope} {name} = 0;" for name in names)
