"""The worker's side of the database. It touches only `waits`."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any, NamedTuple, NoReturn

import psycopg

from service_common import sessions
from service_common.waits import DUE_CHANNEL

_PICK = (files(__package__) / "pick.sql").read_bytes()
_BACK_OFF = (files(__package__) / "back_off.sql").read_bytes()
_HAND_BACK = (files(__package__) / "hand_back.sql").read_bytes()
# A bitmap scan would read every due row, to sort them. The pick needs only the first few.
# Nor may a plan made while the table was empty read the wrong index whole, and sort what it finds.
PLAN_ONCE = f"{sessions.PLAN_ONCE}; SET enable_bitmapscan = off; SET enable_sort = off"

Connection = psycopg.AsyncConnection[tuple[Any, ...]]


class Picked(NamedTuple):
    run_id: str
    epoch: int
    attempts: int


class _Contact(NamedTuple):
    """A stretch of picks with no outage among them, by the database's clock."""

    first_pick: datetime
    last_pick: datetime


class Waits:
    def __init__(self, url: str, claim: timedelta, poll: timedelta, gaps: list[timedelta]) -> None:
        self._url = url
        self._claim = claim
        self._poll = poll
        self._gaps = gaps
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._contact: _Contact | None = None

    async def pick(self, room: int, share: int = 0) -> tuple[list[Picked], timedelta | None]:
        """Returns the rows to act on, and the time until the next is due, if that is within a poll.

        Takes up to `room` rows: the oldest or, with a `share`, that many of each organisation's.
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
        # If the statement fails, the contact stays broken.
        contact, self._contact = self._contact, None
        [(now, rows, next_due, _)] = await (await self._execute(_PICK, parameters)).fetchall()
        if contact and now - contact.last_pick < self._claim / 2:
            self._contact = _Contact(contact.first_pick, now)
        else:
            self._contact = _Contact(now, now)
        return [Picked(*row) for row in rows], next_due and next_due - now

    async def back_off(self, run_id: str, epoch: int, error: str) -> None:
        parameters = {"run_id": run_id, "epoch": epoch, "error": error, "gaps": self._gaps}
        await self._execute(_BACK_OFF, parameters)

    async def hand_back(self, run_id: str, epoch: int, error: str, pause: timedelta) -> None:
        parameters = {"run_id": run_id, "epoch": epoch, "error": error, "pause": pause}
        await self._execute(_HAND_BACK, parameters | {"channel": DUE_CHANNEL})

    async def listen(self, on_hint: Callable[[], None]) -> NoReturn:
        """Calls `on_hint` when an engine says that a row is due. If we miss it, a poll finds it."""
        while True:
            with contextlib.suppress(psycopg.Error):
                # Connect for the picks first, in case the database has room for only one.
                await self._connected()
                async with await self._connect() as connection:
                    await connection.execute(f"LISTEN {DUE_CHANNEL}")
                    async for _ in connection.notifies():
                        on_hint()
            await asyncio.sleep(1)

    def note_outage(self) -> None:
        """Treats an outage that only an engine has met, such as a read-only session, as ours."""
        self._contact = None

    async def close(self) -> None:
        if self._connection:
            await self._connection.close()

    def _may_void_until(self) -> datetime | None:
        """The time until which the next pick may void lapsed claims, or `None` if it may not.

        No engine can renew while the database is away, so after an outage a lapse does not show
        that the engine is gone. The engines get a whole claim length to renew first. The answer is
        a time and not a yes, because an outage may begin while the pick is on its way.
        """
        contact = self._contact
        if contact is None or contact.last_pick - contact.first_pick < self._claim:
            return None
        return contact.last_pick + self._claim / 2

    async def _execute(
        self, statement: bytes, parameters: dict[str, Any]
    ) -> psycopg.AsyncCursor[tuple[Any, ...]]:
        connection = await self._connected()
        try:
            return await connection.execute(statement, parameters, binary=True)
        except psycopg.errors.ReadOnlySqlTransaction:
            # This session will stay read-only. A new one may reach a server that can write.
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
            prepare_threshold=None,
            fallback_application_name="ripresa worker",
            **sessions.CONNECTION_OPTIONS,
        )
        if not await sessions.is_pooled(connection):
            await connection.execute(
                f"{sessions.own_timeouts(connection, 'SESSION')} {PLAN_ONCE};"
                " SET default_transaction_isolation = 'read committed'"
            )
            connection.prepare_threshold = 0
        return connection
