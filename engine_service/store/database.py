"""The pool of connections, and how a statement or a transaction runs on it."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

import psycopg
import tenacity
from psycopg import errors
from psycopg.types.json import set_json_loads
from psycopg_pool import AsyncConnectionPool

from engine_service.core.faults import Fault
from engine_service.core.values import decode
from engine_service.store.statements import Statement
from ripresa.v1.reason_pb2 import Reason

Row = tuple[Any, ...]
Connection = psycopg.AsyncConnection[Row]
T = TypeVar("T")

# Lost connections, deadlocks, a lack of resources, a shutdown, a primary that became a replica,
# and a transaction that stood idle for too long.
_PASSING_STATES = ("08", "40", "53", "57P", "25006", "25P03")
PATIENCE_SECONDS = 3
_LOCK_TIMEOUT = "500ms"
_CONNECTIONS = 12
# Fewer than the connections, so that transactions can never starve the walks.
_TRANSACTIONS = 4
# No statement here should scan a table or be planned twice. See the package's note.
PLAN_ONCE = "SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off"
_NOW = Statement("SELECT now()")


class Unavailable(Fault):
    """The statement got no answer. It may or may not have taken effect."""

    def __init__(self) -> None:
        super().__init__(Reason.REASON_STORE_UNAVAILABLE, "the database is not answering")


class Locked(Unavailable):
    """Someone else, an operator's open transaction perhaps, has held a row for too long."""


class Session(ABC):
    """Where statements run: on the pool, each by itself, or inside one transaction."""

    @abstractmethod
    async def use(self, work: Callable[[Connection], Awaitable[T]]) -> T: ...

    async def fetch(self, statement: Statement, **parameters: Any) -> list[Row]:
        """Runs a statement on its cached plan. It must be safe to send twice."""
        values = [parameters[name] for name in statement.parameters]

        async def work(connection: Connection) -> list[Row]:
            cursor = psycopg.AsyncRawCursor(connection)
            await cursor.execute(statement.numbered, values, binary=True)
            return await cursor.fetchall() if cursor.rownumber is not None else []

        return await self.use(work)

    async def one(self, statement: Statement, **parameters: Any) -> Row | None:
        return next(iter(await self.fetch(statement, **parameters)), None)

    async def search(self, statement: Statement, **parameters: Any) -> list[Row]:
        """Runs a query on a plan made for these very values."""

        async def work(connection: Connection) -> list[Row]:
            cursor = psycopg.AsyncClientCursor(connection)
            return await (await cursor.execute(statement.text, parameters)).fetchall()

        return await self.use(work)


class _Transaction(Session):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def use(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        return await work(self._connection)


class Database(Session):
    def __init__(self, url: str, claim: timedelta = timedelta(seconds=30)) -> None:
        self.claim = claim
        # An engine that stalls inside a transaction must let go before any claim lapses.
        self._begin = (
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;"
            f" SET LOCAL lock_timeout = '{_LOCK_TIMEOUT}';"
            f" SET LOCAL idle_in_transaction_session_timeout = {claim.total_seconds() * 500:.0f}"
        )
        self._transactions = asyncio.Semaphore(_TRANSACTIONS)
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
            max_size=_CONNECTIONS,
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

    async def now(self) -> datetime:
        [(now,)] = await self.fetch(_NOW)
        assert isinstance(now, datetime)
        return now

    async def transact(self, work: Callable[[Session], Awaitable[T]]) -> T:
        async def atomically(connection: Connection) -> T:
            async with connection.transaction():
                await connection.execute(self._begin, prepare=False)
                return await work(_Transaction(connection))

        async def in_turn() -> T:
            async with self._transactions:
                return await self.use(atomically)

        # To its end, even if the caller hangs up.
        return await asyncio.shield(in_turn())

    async def use(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        try:
            return await self._use_once(work)
        except psycopg.Error as error:
            if not _may_pass(error):
                raise
        # Only now, as setting up a retry costs as much as a small statement.
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_exponential(multiplier=0.005, max=0.2),
            stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
        )
        try:
            return await retrying(self._use_once, work)
        except tenacity.RetryError as error:
            raise Unavailable from error

    async def _use_once(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        connection = await self._pool.getconn()
        try:
            return await work(connection)
        except errors.LockNotAvailable as error:
            raise Locked from error
        finally:
            await self._pool.putconn(connection)

    async def _configure(self, connection: Connection) -> None:
        set_json_loads(decode, connection)
        # A pooler such as PgBouncer makes up the process id that it tells its clients. Behind one,
        # nothing is left in the session but these two, which it keeps track of.
        await connection.execute("SET DateStyle = ISO; SET TimeZone = UTC", prepare=False)
        cursor = await connection.execute("SELECT pg_backend_pid()", prepare=False)
        if await cursor.fetchone() != (connection.info.backend_pid,):
            connection.prepare_threshold = None
            return
        await connection.execute(
            f"{PLAN_ONCE}; SET lock_timeout = '{_LOCK_TIMEOUT}';"
            " SET default_transaction_isolation = 'read committed';"
            # Several times faster on large payloads, where the server has it.
            " SELECT set_config(name, 'lz4', false) FROM pg_settings"
            " WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)",
            prepare=False,
        )


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_PASSING_STATES)
