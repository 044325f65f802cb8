"""Group commit: whatever arrives while one statement runs goes together in the next."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg.types.json import Jsonb

from engine_service.core.limits import KIB, MIB
from engine_service.core.values import encode
from engine_service.store.database import Locked, Row, Session
from engine_service.store.statements import Statement

_MOST_ITEMS = 128
_MOST_BYTES = 2 * MIB
_LARGE_BYTES = 32 * KIB


class _Entry(NamedTuple):
    items: bytes
    length: int
    answer: asyncio.Future[list[Row | None]]


def as_json(value: object) -> Jsonb:
    return Jsonb(value, dumps=encode)


class Batch:
    """Runs one statement for many callers.

    The statement reads their items from the JSON list `%(rows)s`, `WITH ORDINALITY`. It returns at
    most one row for each, with that ordinality first.
    """

    def __init__(self, session: Session, statement: Statement, **parameters: Any) -> None:
        self._session = session
        self._statement = statement
        self._parameters = parameters
        # Two lanes, by whether an entry is large, so that no small one waits behind a large one.
        self._queues: dict[bool, deque[_Entry]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def submit(self, item: object) -> Row | None:
        """Gives the item's row, if it has one, once the statement has committed."""
        return (await self.submit_together([item]))[0]

    def submit_together(self, items: Sequence[object]) -> asyncio.Future[list[Row | None]]:
        answer: asyncio.Future[list[Row | None]] = asyncio.get_running_loop().create_future()
        entry = _Entry(encode(items)[1:-1], len(items), answer)
        if (lane := len(entry.items) > _LARGE_BYTES) not in self._queues:
            self._queues[lane] = deque()
            self._spawn(self._write(lane))
        self._queues[lane].append(entry)
        return answer

    async def _write(self, lane: bool) -> None:
        queue = self._queues[lane]
        try:
            while queue:
                entries, count, size = list[_Entry](), 0, 0
                while queue and count < _MOST_ITEMS and size < _MOST_BYTES:
                    entries.append(entry := queue.popleft())
                    count, size = count + entry.length, size + len(entry.items)
                await self._send(entries)
        finally:
            del self._queues[lane]

    async def _send(self, entries: list[_Entry]) -> None:
        rows = Jsonb(b"[%b]" % b",".join(entry.items for entry in entries), dumps=bytes)
        try:
            found = await self._session.fetch(self._statement, rows=rows, **self._parameters)
        except Exception as error:
            if isinstance(error, psycopg.Error | Locked) and len(entries) > 1:
                self._isolate(entries)
                return
            for entry in entries:
                if not entry.answer.done():
                    entry.answer.set_exception(error)
        else:
            by_ordinality, first = {row[0]: row[1:] for row in found}, 1
            for _, length, answer in entries:
                if not answer.done():
                    answer.set_result([by_ordinality.get(first + n) for n in range(length)])
                first += length

    def _isolate(self, entries: list[_Entry]) -> None:
        """One bad item must not fail its neighbours: send each half again, beside the writer."""
        middle = len(entries) // 2
        for half in (entries[:middle], entries[middle:]):
            self._spawn(self._send(half))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
