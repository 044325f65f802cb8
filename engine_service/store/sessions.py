"""The settings of a session with PostgreSQL.

A role or a database may have its own, which are meant for people's queries. Those that would harm
a run are undone: timeouts, a stricter isolation, and commits that do not wait for the disk.
"""

from datetime import timedelta
from typing import Any, NamedTuple

import psycopg

from engine_service.store.statements import statements

_SURVEY = statements("database")["survey"].text
# No statement here should scan a table or be planned twice. See the package's note.
PLAN_ONCE = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"


class Setup(NamedTuple):
    # What each transaction sets first.
    begin: str
    # Behind a pooler only a transaction can undo a setting, so each statement may need one.
    needs_transactions: bool
    connection_limit: int | None


async def set_up(connection: psycopg.AsyncConnection[Any], claim: timedelta) -> Setup:
    # A pooler such as PgBouncer makes up the process id that it tells its clients. Behind one,
    # nothing is left in the session but these two, which it keeps track of.
    await connection.execute("SET DateStyle = ISO; SET TimeZone = UTC", prepare=False)
    cursor = await connection.execute(lift_timeouts(connection, "LOCAL") + _SURVEY, prepare=False)
    await cursor.set_result(-1)
    [(pid, loses_commits, has_own_settings, connection_limit)] = await cursor.fetchall()

    def settings(scope: str) -> str:
        # A commit that is lost after its effect went out would repeat that effect.
        durable = f"SET {scope} synchronous_commit = on;" if loses_commits else ""
        return f"{lift_timeouts(connection, scope)} {durable} SET {scope} lock_timeout = '500ms';"

    if is_pooled := pid != connection.info.backend_pid:
        connection.prepare_threshold = None
    else:
        await connection.execute(
            f"{settings('SESSION')} {PLAN_ONCE};"
            " SET default_transaction_isolation = 'read committed';"
            # Several times faster on large payloads, where the server has it.
            " SELECT set_config(name, 'lz4', false) FROM pg_settings"
            " WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)",
            prepare=False,
        )
    # An engine that stalls inside a transaction must let go before any claim lapses.
    begin = (
        f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {settings('LOCAL') if is_pooled else ''}"
        f" SET LOCAL idle_in_transaction_session_timeout = {claim.total_seconds() * 500:.0f}"
    )
    return Setup(begin, is_pooled and (loses_commits or has_own_settings), connection_limit)


def lift_timeouts(connection: psycopg.BaseConnection[Any], scope: str) -> str:
    """SQL that undoes the timeouts of a role or database. `scope` is `SESSION` or `LOCAL`.

    They would stop the same large commit for ever.
    """
    names = ["statement_timeout", "idle_session_timeout", "idle_in_transaction_session_timeout"]
    if connection.info.server_version >= 170_000:
        names.insert(1, "transaction_timeout")
    return "".join(f"SET {scope} {name} = 0;" for name in names)
