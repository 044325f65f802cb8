"""The pool of connections, and how a statement or a transaction runs on it.

Whatever is wrong with the database, and not with one run, leaves this module as `Unavailable`. A
run waits that out: it spends no attempt, and no node fails.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import cache, cached_property
from typing import Any, Self, TypeVar
from weakref import WeakSet

import psycopg
import tenacity
from cachetools.func import ttl_cache
from psycopg.rows import AsyncRowFactory, RowMaker, namedtuple_row
from psycopg.types.json import Jsonb, set_json_loads
from psycopg_pool import AsyncConnectionPool

from engine_service.core.faults import Fault
from engine_service.core.values import decode
from engine_service.logs import log
from engine_service.store.errors import BY_CONSTRAINT, StoreError
from engine_service.store.rows import Row
from engine_service.store.sessions import set_up
from engine_service.store.statements import Statement, statements
from ripresa.v1.reason_pb2 import Reason
from service_common.sessions import CONNECTION_OPTIONS

T = TypeVar("T")

_SQL = statements("database")
_NAMED_ROWS: AsyncRowFactory[Any] = namedtuple_row

# How long a statement is tried again before its caller gets `Unavailable`.
RETRY_SECONDS = 3
_CONNECTIONS = 12
# Fewer than the connections, so that transactions can never starve the walks.
_TRANSACTIONS = 4
# If the role or database has a `CONNECTION LIMIT`, leave two for a worker and one for an operator.
_LEFT_FOR_OTHERS = 3
_SMALL_PARAMETER = 16 << 10

_NOT_ANSWERING = "the database is not answering"
_READ_ONLY = "the database is read-only"
_NO_SCHEMA = "the database lacks Ripresa's tables"
_CANNOT_WRITE = "the database's disk is full or failing"
# By SQLSTATE, the longest first. Trouble that any statement would meet, and that may soon pass.
_TRANSIENT_CAUSES = {
    "25006": _READ_ONLY,
    "42501": "the database's user lacks a right that it needs",
    "3F000": _NO_SCHEMA,
    "42P01": _NO_SCHEMA,
    "53100": _CANNOT_WRITE,
    "58": _CANNOT_WRITE,
    # Lost connections, deadlocks, a lack of resources, a shutdown, a transaction that timed out.
    **dict.fromkeys(["08", "40", "53", "57P", "25P03", "25P04"], _NOT_ANSWERING),
}
# Trouble that may come from one item of a grouped statement, and that a prompt retry would meet
# again.
_BLOCKING_CAUSES = {
    "55P03": "another session of the database holds a lock",
    "57014": "the database cancelled the statement",
    "22P05": "the database's encoding cannot hold this text; restore a dump into a UTF8 database",
}


class Unavailable(Fault):
    """The statement got no answer. It may or may not have taken effect."""

    def __init__(self, cause: str = _NOT_ANSWERING) -> None:
        super().__init__(Reason.REASON_STORE_UNAVAILABLE, cause)


class Locked(Unavailable):
    """This statement cannot go on, though others may: an operator holds its row, for instance."""


class _Transient(Exception):
    """Worth another try. Its text is the cause."""


@cache
def _named_rows_of(statement: Statement) -> AsyncRowFactory[Any]:
    """psycopg would read the names of a statement's columns again from each of its results."""
    known: list[RowMaker[Any]] = []

    def factory(cursor: psycopg.AsyncCursor[Any]) -> RowMaker[Any]:
        if known:
            return known[0]
        make_row = _NAMED_ROWS(cursor)
        if cursor.description:
            known.append(make_row)
        return make_row

    return factory


def _is_small(value: object) -> bool:
    """A cursor holds on to its last parameters, so it is kept only if they are surely small."""
    if isinstance(value := value.obj if isinstance(value, Jsonb) else value, bytes | str):
        return len(value) <= _SMALL_PARAMETER
    return value is None or isinstance(value, int | timedelta)


class Connection(psycopg.AsyncConnection[Any]):
    @cached_property
    def cursors(self) -> dict[Statement, psycopg.AsyncRawCursor[Any]]:
        """A cursor that runs its statement again has its dumpers and loaders ready.

        That saves the engine 7% of its work on a lone approval.
        """
        return {}

    @classmethod
    async def connect(cls, *arguments: Any, **options: Any) -> Self:
        """Logs why connecting failed, such as a wrong password. The pool reports only a timeout."""
        try:
            return await super().connect(*arguments, **options)
        except psycopg.OperationalError as error:
            _log_once_a_minute("cannot connect to the database: " + str(error).partition("\n")[0])
            raise


class Session(ABC):
    """Where statements run: on the pool, each by itself, or inside one transaction."""

    @abstractmethod
    async def use(self, work: Callable[[Connection], Awaitable[T]]) -> T: ...

    async def fetch(self, statement: Statement, **parameters: Any) -> list[Row]:
        """Runs a statement on its cached plan. It must be safe to send twice."""
        values = [parameters[name] for name in statement.parameters]

        async def work(connection: Connection) -> list[Row]:
            cursor = connection.cursors.pop(statement, None) or psycopg.AsyncRawCursor(
                connection, row_factory=_named_rows_of(statement)
            )
            try:
                await cursor.execute(statement.numbered, values, binary=True)
            except psycopg.IntegrityError as error:
                # Translated here and not in `use`, so that code in a transaction can catch it.
                refusal = BY_CONSTRAINT.get(error.diag.constraint_name or "", StoreError)
                raise refusal(error) from error
            rows = await cursor.fetchall() if cursor.rownumber is not None else []
            if cursor.pgresult and all(map(_is_small, values)):
                cursor.pgresult.clear()
                connection.cursors[statement] = cursor
            return rows

        return await self.use(work)

    async def fetch_afresh(
        self, statement: Statement, parameters: Callable[[], dict[str, Any]]
    ) -> list[Row]:
        """As `fetch`, but each time that the statement is sent it has parameters of its own."""
        return await self.use(lambda each: _Transaction(each).fetch(statement, **parameters()))

    async def one(self, statement: Statement, **parameters: Any) -> Row | None:
        return next(iter(await self.fetch(statement, **parameters)), None)

    async def search(self, statement: Statement, **parameters: Any) -> list[Row]:
        """Runs a query on a plan made for these very values."""

        async def work(connection: Connection) -> list[Row]:
            cursor = psycopg.AsyncClientCursor(connection, row_factory=_NAMED_ROWS)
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
        self._transactions = asyncio.Semaphore(_TRANSACTIONS)
        # What each transaction sets first. Known once there is a connection.
        self._begin = ""
        self._needing_transactions = WeakSet[Connection]()
        self._disk_failed_at = float("-inf")
        self._pool = AsyncConnectionPool[Connection](
            url,
            kwargs={
                **CONNECTION_OPTIONS,
                "prepare_threshold": 0,
                "fallback_application_name": "ripresa engine",
            },
            connection_class=Connection,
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

    async def clock(self) -> datetime:
        """The database's time, even if it can only be read."""
        [row] = await self.fetch(_SQL["clock"])
        now: datetime = row.now
        return now

    async def now(self) -> datetime:
        """The database's time. Raises `Unavailable` unless runs could be stored in it."""

        async def examine(connection: Connection) -> datetime:
            [row] = await _Transaction(connection).fetch(_SQL["health"])
            if row.is_read_only:
                raise psycopg.errors.ReadOnlySqlTransaction
            if row.lacking:
                raise _logged(Unavailable(f"the database's user lacks {row.lacking}"))
            now: datetime = row.now
            return now

        # This check only reads, so it cannot see a full disk. Go by the last write that failed:
        # while the disk is full, the waiting runs fail one at least this often.
        if time.monotonic() < self._disk_failed_at + RETRY_SECONDS:
            raise Unavailable(_CANNOT_WRITE)
        return await self.use(examine)

    async def transact(self, work: Callable[[Session], Awaitable[T]]) -> T:
        async def when_a_slot_is_free() -> T:
            async with self._transactions:
                return await self.use(lambda each: work(_Transaction(each)), atomically=True)

        # Shielded, so that the transaction finishes even if the caller hangs up.
        return await asyncio.shield(when_a_slot_is_free())

    async def use(
        self, work: Callable[[Connection], Awaitable[T]], *, atomically: bool = False
    ) -> T:
        try:
            return await self._use_once(work, atomically)
        except _Transient:
            pass
        # The first try is made without tenacity, which costs as much as a small statement.
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Transient),
            wait=tenacity.wait_exponential(multiplier=0.005, max=0.2),
            stop=tenacity.stop_after_delay(RETRY_SECONDS),
            reraise=True,
        )
        try:
            return await retrying(self._use_once, work, atomically)
        except _Transient as transient:
            raise _logged(Unavailable(str(transient)), transient.__cause__) from transient

    async def _use_once(self, work: Callable[[Connection], Awaitable[T]], atomically: bool) -> T:
        connection = None
        try:
            connection = await self._pool.getconn()
            if not (atomically or connection in self._needing_transactions):
                return await work(connection)
            async with connection.transaction():
                await connection.execute(self._begin, prepare=False)
                return await work(connection)
        except psycopg.Error as error:
            if cause := _BLOCKING_CAUSES.get(error.sqlstate or ""):
                raise _logged(Locked(cause)) from error
            if not (cause := _transient_cause(error)):
                raise StoreError(error) from error
            if cause == _CANNOT_WRITE:
                self._disk_failed_at = time.monotonic()
            # This connection would stay read-only, while a new one may reach a primary.
            if cause == _READ_ONLY and connection:
                await connection.close()
            raise _Transient(cause) from error
        finally:
            if connection:
                await self._pool.putconn(connection)

    async def _configure(self, connection: Connection) -> None:
        set_json_loads(decode, connection)
        setup = await set_up(connection, self.claim)
        self._begin = setup.begin
        if setup.needs_transactions:
            self._needing_transactions.add(connection)
        if setup.connection_limit is not None:
            share = max(setup.connection_limit - _LEFT_FOR_OTHERS, 2)
            await self._pool.resize(1, min(share, _CONNECTIONS))


def _transient_cause(error: psycopg.Error) -> str | None:
    if error.sqlstate is None:
        return _NOT_ANSWERING if isinstance(error, psycopg.OperationalError) else None
    return next(
        (
            _TRANSIENT_CAUSES[state]
            for state in _TRANSIENT_CAUSES
            if error.sqlstate.startswith(state)
        ),
        None,
    )


def _logged(fault: Unavailable, error: BaseException | None = None) -> Unavailable:
    """Logs the fault, with PostgreSQL's message if given. Give none that may quote a payload."""
    words = error.diag.message_primary if isinstance(error, psycopg.Error) else None
    _log_once_a_minute(f"{fault.message}: {words}" if words else fault.message)
    return fault


@ttl_cache(ttl=60)
def _log_once_a_minute(message: str) -> None:
    log.warning("%s", message)
