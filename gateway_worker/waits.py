"""The worker's side of the database. It touches only `waits`."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any, NamedTuple, NoReturn

import psycopg

_PICK = (files(__package__) / "pick.sql").read_bytes()
_BACK_OFF = (files(__package__) / "back_off.sql").read_bytes()
# A plan that is made while the table is tiny must stay good when it is large.
PLAN_ONCE = (
    "SET plan_cache_mode = force_generic_plan;"
    " SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off"
)
# A role or database may have settings of its own, which are meant for people's queries.
_OWN_SETTINGS = (
    "SET statement_timeout = 0; SET idle_session_timeout = 0; SET lock_timeout = '500ms';"
    " SET default_transaction_isolation = 'read committed';"
    " SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'"
)

Connection = psycopg.AsyncConnection[tuple[Any, ...]]


class Picked(NamedTuple):
    run_id: str
    epoch: int
    attempts: int


class Waits:
    def __init__(self, url: str, claim: timedelta, poll: timedelta, gaps: list[timedelta]) -> None:
        self._url = url
        self._claim = claim
        self._poll = poll
        self._gaps = gaps
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        # By the database's clock: since when, and up to when, our picks have had no break.
        self._contact: tuple[datetime, datetime] | None = None

    async def pick(self, room: int, share: int = 0) -> tuple[list[Picked], timedelta | None]:
        """Returns the rows to act on, and how long it is until the next, if within a poll.

        They are the oldest or, with a `share`, up to that many of each organisation's.
        """
        parameters = {
            "room": room,
            "share": share,
            "claim": self._claim,
            "poll": self._poll,
            "gaps": self._gaps,
            "retries": len(self._gaps),
            "may_void_until": self._may_void_until(),
        }
        contact, self._contact = self._contact, None
        [(now, rows, next_due, _)] = await (await self._execute(_PICK, parameters)).fetchall()
        unbroken = contact and now - contact[1] < self._claim / 2
        self._contact = (contact[0] if contact and unbroken else now, now)
        return [Picked(*row) for row in rows], next_due and next_due - now

    async def back_off(self, run_id: str, epoch: int, error: str) -> None:
        parameters = {"run_id": run_id, "epoch": epoch, "error": error, "gaps": self._gaps}
        await self._execute(_BACK_OFF, parameters)

    async def listen(self, on_hint: Callable[[], None]) -> NoReturn:
        """Passes on the engines' hints. Losing one costs a poll's delay and nothing else."""
        while True:
            with contextlib.suppress(psycopg.Error):
                # If the database has room for one more connection, that is the picks'.
                await self._connected()
                async with await self._connect() as connection:
                    await connection.execute("LISTEN ripresa_due")
                    async for _ in connection.notifies():
                        on_hint()
            await asyncio.sleep(1)

    def note_outage(self) -> None:
        """For an outage that only an engine has met, such as a session that is read-only."""
        self._contact = None

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    def _may_void_until(self) -> datetime | None:
        """While the database was away no engine could renew, so a lapse then proves nothing.

        Claims are voided only once the engines have had a whole claim length to catch up. The
        limit is a time, because the outage may strike while this very pick is on its way.
        """
        if self._contact is None:
            return None
        since, last = self._contact
        return last + self._claim / 2 if last - since >= self._claim else None

    async def _execute(
        self, statement: bytes, parameters: dict[str, Any]
    ) -> psycopg.AsyncCursor[tuple[Any, ...]]:
        connection = await self._connected()
        try:
            return await connection.execute(statement, parameters, binary=True)
        except psycopg.errors.ReadOnlySqlTransaction:
            # A session keeps the setting that it began with, and a standby stays one.
            await connection.close()
            raise

    async def _connected(self) -> Connection:
        async with self._connecting:
            if self._connection is None or self._connection.closed:
                self._connection = await self._connect()
            return self._connection

    async def _connect(self) -> Connection:
        connection = await psycopg.AsyncConnection.connect(
            self._url,
            autocommit=True,
            prepare_threshold=None,
            client_encoding="utf8",
            fallback_application_name="ripresa worker",
            connect_timeout=5,
            keepalives_idle=5,
            keepalives_interval=2,
            tcp_user_timeout=10_000,
        )
        # Planning a pick costs more than running it. But a pooler, which makes up the process id
        # that it tells its clients, cannot be trusted with anything kept in the session.
        cursor = await connection.execute(
            "SET LOCAL statement_timeout = 0; SELECT pg_backend_pid()"
        )
        if await (await cursor.set_result(-1)).fetchone() == (connection.info.backend_pid,):
            await connection.execute(f"{_OWN_SETTINGS}; {PLAN_ONCE}")
            connection.prepare_threshold = 0
        return connection
