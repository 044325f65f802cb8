"""The pool of connections, and the named statements that run on it."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any, Self

import psycopg
import tenacity
from psycopg import errors
from psycopg.types.json import Json
from psycopg_pool import AsyncConnectionPool

from engine_service.core.faults import Fault
from ripresa.v1.reason_pb2 import Reason

Row = tuple[Any, ...]

# Lost connections, deadlocks, a lack of resources, a shutdown, and a primary that became a replica.
_PASSING_STATES = ("08", "40", "53", "57P", "25006")
_PATIENCE_SECONDS = 3


class Unavailable(Fault):
    """The statement got no answer. It may or may not have taken effect."""

    def __init__(self) -> None:
        super().__init__(Reason.REASON_STORE_UNAVAILABLE, "the database is not answering")


class Locked(Unavailable):
    """Someone else, an operator's open transaction perhaps, has held a row for too long."""


def statements(name: str) -> dict[str, str]:
    """The statements of one file in `sql/`, by the `-- name:` line above each."""
    text = (files(__package__) / "sql" / f"{name}.sql").read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)$", text, flags=re.MULTILINE)
    # psycopg parses a statement again on every use once it is over 4 KiB, so shed what we can.
    bodies = (" ".join(re.sub(r"--.*", "", body).split()) for body in parts[1::2])
    return dict(zip(parts[::2], bodies, strict=True))


class Database:
    def __init__(self, url: str, claim: timedelta) -> None:
        self._settings = {
            "default_transaction_isolation": "read committed",
            "idle_in_transaction_session_timeout": f"{claim.total_seconds() * 500:.0f}ms",
            "lock_timeout": "500ms",
            # No statement here should scan a table or be planned twice. See the package's note.
            "enable_seqscan": "off",
            "jit": "off",
            "plan_cache_mode": "force_generic_plan",
            "TimeZone": "UTC",
        }
        self._pool = AsyncConnectionPool(
            url,
            kwargs={
                "autocommit": True,
                "prepare_threshold": 0,
                "client_encoding": "utf8",
                "fallback_application_name": "ripresa engine",
                "connect_timeout": 5,
                # Notice within about ten seconds a server that vanished without a word.
                "keepalives_idle": 5,
                "keepalives_interval": 2,
                "tcp_user_timeout": 10_000,
            },
            configure=self._configure,
            min_size=1,
            max_size=10,
            timeout=0.5,
            # Give up at once and let the next statement try, rather than back off for minutes.
            reconnect_timeout=0.1,
            open=False,
        )

    async def __aenter__(self) -> Self:
        await self._pool.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    async def fetch(self, statement: str, parameters: Mapping[str, Any] | None = None) -> list[Row]:
        """Runs a statement, which must be safe to send twice."""
        try:
            return await self._fetch_once(statement, parameters)
        except psycopg.Error as error:
            if not _may_pass(error):
                raise
        # Only now, as setting up a retry costs as much as a small statement.
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_exponential(multiplier=0.005, max=0.2),
            stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
        )
        try:
            return await retrying(self._fetch_once, statement, parameters)
        except tenacity.RetryError as error:
            raise Unavailable from error

    async def now(self) -> datetime:
        [(now,)] = await self.fetch("SELECT now()")
        assert isinstance(now, datetime)
        return now

    async def _fetch_once(self, statement: str, parameters: Mapping[str, Any] | None) -> list[Row]:
        connection = await self._pool.getconn()
        try:
            cursor = await connection.execute(statement, parameters, binary=True)
            return await cursor.fetchall() if cursor.rownumber is not None else []
        except errors.LockNotAvailable as error:
            raise Locked from error
        finally:
            await self._pool.putconn(connection)

    async def _configure(self, connection: psycopg.AsyncConnection[Row]) -> None:
        await connection.execute(
            "SELECT set_config(key, value, false) FROM json_each_text(%s)",
            [Json(self._settings)],
            prepare=False,
        )


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_PASSING_STATES)
