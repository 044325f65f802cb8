"""Group commit: whatever arrives while one statement runs goes together in the next."""

import asyncio
from collections import deque
from typing import Any

import msgspec
import psycopg
from psycopg.types.json import Jsonb

from engine_service.core.limits import MIB
from engine_service.core.values import encode
from engine_service.store.database import Database, Locked, Row

_MOST_ITEMS = 128
_MOST_BYTES = 4 * MIB

_Entry = tuple[bytes, asyncio.Future[Row | None]]


def json_rows(encoded: bytes) -> Jsonb:
    """Rows travel as one JSON parameter, which is far cheaper to build than an array a column."""
    return Jsonb(encoded, dumps=bytes)


class Batch:
    """Runs one statement for many callers.

    The statement reads their items from `%(rows)s` `WITH ORDINALITY`. It returns at most one row
    for each, with that ordinality first.
    """

    def __init__(self, database: Database, statement: str, **parameters: Any) -> None:
        self._database = database
        self._statement = statement
        self._parameters = parameters
        self._queue: deque[_Entry] = deque()
        self._writer: asyncio.Task[None] | None = None
        self._suspects: set[asyncio.Task[None]] = set()

    def submit(self, item: msgspec.Struct) -> asyncio.Future[Row | None]:
        """Gives the item's row, if it has one, once the statement has committed."""
        answer: asyncio.Future[Row | None] = asyncio.get_running_loop().create_future()
        self._queue.append((encode(item), answer))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())
        return answer

    async def _write(self) -> None:
        try:
            while self._queue:
                entries, size = list[_Entry](), 0
                while self._queue and len(entries) < _MOST_ITEMS and size < _MOST_BYTES:
                    entries.append(self._queue.popleft())
                    size += len(entries[-1][0])
                await self._send(entries)
        finally:
            self._writer = None

    async def _send(self, entries: list[_Entry]) -> None:
        rows = json_rows(b"[%b]" % b",".join(item for item, _ in entries))
        try:
            found = await self._database.fetch(self._statement, {"rows": rows, **self._parameters})
        except Exception as error:
            if isinstance(error, psycopg.Error | Locked) and len(entries) > 1:
                self._isolate(entries)
                return
            for _, answer in entries:
                if not answer.done():
                    answer.set_exception(error)
        else:
            by_ordinality = {row[0]: row[1:] for row in found}
            for ordinality, (_, answer) in enumerate(entries, 1):
                if not answer.done():
                    answer.set_result(by_ordinality.get(ordinality))

    def _isolate(self, entries: list[_Entry]) -> None:
        """One bad item must not fail its neighbours: send each half again, beside the writer."""
        middle = len(entries) // 2
        for half in (entries[:middle], entries[middle:]):
            task = asyncio.create_task(self._send(half))
            self._suspects.add(task)
            task.add_done_callback(self._suspects.discard)
