"""What the engine sets for its sessions with PostgreSQL, beyond what the worker sets too.

Above all, its commits must wait for the disk, whatever the role or the database has set.
"""

from datetime import timedelta
from typing import Any, NamedTuple

import psycopg

from engine_service.store.statements import statements
from service_common.sessions import PLAN_ONCE, is_pooled, lift_timeouts, own_timeouts

_SURVEY = statements("database")["survey"].text


class Setup(NamedTuple):
    # What each transaction sets first.
    begin: str
    # Behind a pooler only a transaction can undo a setting, so each statement may need one.
    needs_transactions: bool
    connection_limit: int | None


async def set_up(connection: psycopg.AsyncConnection[Any], claim: timedelta) -> Setup:
    # These two are safe to set behind a pooler, which keeps track of them.
    await connection.execute("SET DateStyle = ISO; SET TimeZone = UTC", prepare=False)
    cursor = await connection.execute(lift_timeouts(connection, "LOCAL") + _SURVEY, prepare=False)
    await cursor.set_result(-1)
    [(loses_commits, has_own_settings, connection_limit)] = await cursor.fetchall()

    def settings(scope: str) -> str:
        # A commit that is lost after its effect went out would repeat that effect.
        durable = f"SET {scope} synchronous_commit = on;" if loses_commits else ""
        return f"{own_timeouts(connection, scope)} {durable}"

    if pooled := await is_pooled(connection):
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
        f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {settings('LOCAL') if pooled else ''}"
        f" SET LOCAL idle_in_transaction_session_timeout = {claim.total_seconds() * 500:.0f}"
    )
    return Setup(begin, pooled and (loses_commits or has_own_settings), connection_limit)
