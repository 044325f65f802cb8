"""Group commit: whatever arrives while one statement runs goes together in the next."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any

import msgspec
from psycopg.types.json import Jsonb

from engine_service.capacity.memory import SMALL_BYTES, USUAL_GROWTH, current, make_room
from engine_service.capacity.slices import take_slice
from engine_service.core.limits import KIB, MIB
from engine_service.core.values import encode
from engine_service.store.database import Session, Unavailable
from engine_service.store.rows import Row
from engine_service.store.statements import Statement
from engine_service.tasks import Tasks

_MOST_ITEMS = 128
_ENTRIES_IN_A_TURN = 8
# In one statement, by whether its entries are large.
_MOST_BYTES = {False: 256 * KIB, True: 2 * MIB}
# See `_Queue.gather`.
_ENOUGH_ENTRIES = 24
_LONGEST_GATHERING_SECONDS = 0.015
_LONGEST_GAP_SECONDS = 0.005
_IDLE_SECONDS = 0.000_2
# A round of the event loop that takes longer than this has done some work.
_EMPTY_ROUND_SECONDS = 0.000_02

_Answer = asyncio.Future[list[Row | None]]


class Blob(bytes):
    """Bytes that are sent in the binary parameter `blobs`. The JSON has their `[start, length]`.

    Plain `bytes` go into the JSON as base64, which for large data doubles PostgreSQL's work.
    """

    __slots__ = ()


class _Entry(msgspec.Struct):
    """The items of one `submit_together`, and those who wait for their rows."""

    items: Sequence[object]
    size: int
    answers: list[_Answer]


_Lanes = OrderedDict[Hashable, OrderedDict[object, _Entry]]


class _Queue:
    """Entries that wait for a statement. Senders take turns, so a flood delays only itself."""

    def __init__(self) -> None:
        # By organisation, then by lane (such as one flow's runs), then by a key that is the same
        # for look-ups that can share a row.
        self.entries: OrderedDict[int, _Lanes] = OrderedDict()
        self.length = 0

    def gather(self) -> asyncio.Future[None]:
        """Lets more entries come, for as long as they do and the engine is busy.

        gRPC admits calls one by one, so a crowd of callers arrives as a trickle. Sending as soon
        as the last statement was done put two or three runs in each commit; this puts twenty.
        An engine that has nothing else to do sends it, as waiting would only waste its time. But it
        also looks idle while gRPC's thread fetches the next call, so it allows a moment for that,
        which spares PostgreSQL a fifth of its work on plain calls.
        """
        loop, length = asyncio.get_running_loop(), self.length
        gathered = loop.create_future()
        began = last_entry = last_work = last_look = time.perf_counter()

        # Once in each round of the event loop. A callback takes a third of the time of a task.
        def look() -> None:
            nonlocal length, last_entry, last_work, last_look
            now = time.perf_counter()
            if now - last_look > _EMPTY_ROUND_SECONDS:
                last_work = now
            if self.length > length:
                length, last_entry = self.length, now
            last_look = now
            if (
                length < _ENOUGH_ENTRIES
                and now - last_work < _IDLE_SECONDS
                and now - last_entry < _LONGEST_GAP_SECONDS
                and now - began < _LONGEST_GATHERING_SECONDS
            ):
                loop.call_soon(look)
            elif not gathered.done():
                gathered.set_result(None)

        look()
        return gathered

    def of_current_sender(self) -> OrderedDict[object, _Entry]:
        account = current()
        organisation_id, lane = (account.organisation_id, account.lane) if account else (0, None)
        if (lanes := self.entries.get(organisation_id)) is None:
            lanes = self.entries[organisation_id] = OrderedDict()
        if (entries := lanes.get(lane)) is None:
            entries = lanes[lane] = OrderedDict()
        return entries

    def take(self, most: int) -> list[_Entry]:
        """The oldest few of the sender whose turn it is."""
        organisation_id, lanes = self.entries.popitem(last=False)
        lane, entries = lanes.popitem(last=False)
        taken = [entries.popitem(last=False)[1] for _ in range(min(most, len(entries)))]
        self.length -= len(taken)
        if entries:
            lanes[lane] = entries
        if lanes:
            self.entries[organisation_id] = lanes
        return taken


def as_json(value: object) -> Jsonb:
    return Jsonb(value, dumps=encode)


class GroupedStatement:
    """Runs one statement for many callers.

    The statement reads their items from the JSON list `%(rows)s`, `WITH ORDINALITY`. It returns at
    most one row for each, with that `ordinality`. Any `Blob` in them is in `%(blobs)s`.
    """

    _only_reads = False

    def __init__(self, session: Session, statement: Statement, **parameters: Any) -> None:
        self._session = session
        self._statement = statement
        self._parameters = parameters
        # One for large entries and one for small, so that no small one waits behind a large one.
        self._queues: dict[bool, _Queue] = {}
        # Whether the last statement had company. A lone caller is never kept waiting.
        self._has_crowd = False
        self._tasks = Tasks()

    async def submit(self, item: object, size: int = 0) -> Row | None:
        """Gives the item's row, if it has one, once the statement has committed."""
        return (await self.submit_together((item,), size))[0]

    def submit_together(self, items: Sequence[object], size: int) -> _Answer:
        """Puts the items in the same statement. `size` is about their bytes, or 0 if few."""
        answer: _Answer = asyncio.Future()
        if (queue := self._queues.get(is_large := size > SMALL_BYTES)) is None:
            queue = self._queues[is_large] = _Queue()
            self._tasks.spawn(self._send_until_empty(is_large))
        entries = queue.of_current_sender()
        if entry := entries.get(key := encode(items) if self._only_reads else answer):
            entry.answers.append(answer)
        else:
            entries[key] = _Entry(items, size, [answer])
            queue.length += 1
        return answer

    def _statement_for(self, items: Sequence[Any]) -> Statement:
        return self._statement

    async def _send_until_empty(self, is_large: bool) -> None:
        queue = self._queues[is_large]
        try:
            while queue.entries:
                if self._has_crowd and not is_large:
                    await queue.gather()
                entries: list[_Entry] = []
                count = size = 0
                while queue.entries and count < _MOST_ITEMS and size < _MOST_BYTES[is_large]:
                    for entry in queue.take(1 if is_large else _ENTRIES_IN_A_TURN):
                        entries.append(entry)
                        count, size = count + len(entry.items), size + entry.size
                await self._send(entries)
                self._has_crowd = len(entries) + queue.length > 1
        finally:
            del self._queues[is_large]

    async def _send(self, entries: list[_Entry]) -> None:
        items = [item for entry in entries for item in entry.items]
        try:
            statement = self._statement_for(items)
            found = await self._session.fetch(statement, **_pack(items), **self._parameters)
        except Exception as error:
            if type(error) is not Unavailable and len(entries) > 1:
                self._send_in_halves(entries)
                return
            for answer in (answer for entry in entries for answer in entry.answers):
                if not answer.done():
                    answer.set_exception(error)
        else:
            in_order: list[Row | None] = [None] * len(items)
            for row in found:
                in_order[row.ordinality - 1] = row
            past = 0
            for entry in entries:
                first, past = past, past + len(entry.items)
                for answer in entry.answers:
                    if not answer.done():
                        answer.set_result(in_order[first:past])

    def _send_in_halves(self, entries: list[_Entry]) -> None:
        """Finds the entry that failed a statement, so that it does not fail the others.

        The halves go in tasks of their own, and the queue moves on meanwhile.
        """
        middle = len(entries) // 2
        for half in (entries[:middle], entries[middle:]):
            self._tasks.spawn(self._send(half))


class GroupedLookup(GroupedStatement):
    """A grouped statement that only reads, so callers who ask the same thing share one row.

    They share only a look-up that has not been sent yet, so no answer is older than its call.
    """

    _only_reads = True

    async def read_sized(self, item: dict[str, object], expected: int = 0) -> Row | None:
        """For a row that may be large, which is then read only once there is room for it.

        The statement gives the `size` of the row's data, and leaves that data out if it is over
        the item's `most_bytes`.
        """
        most, counted = max(expected, SMALL_BYTES), 0
        while True:
            if most > SMALL_BYTES:
                await make_room(USUAL_GROWTH * (most - counted))
                counted = most
            row = await self.submit({**item, "most_bytes": most}, counted)
            if row is None or row.size <= most:
                break
            most = row.size
        if counted:
            await take_slice(for_bytes=USUAL_GROWTH * counted)
        return row


def _pack(items: list[object]) -> dict[str, object]:
    blobs: list[Blob] = []
    size = 0

    def set_aside(blob: Blob) -> tuple[int, int]:
        nonlocal size
        blobs.append(blob)
        start, size = size + 1, size + len(blob)
        return start, len(blob)

    rows = msgspec.json.encode(items, enc_hook=set_aside)
    return {"rows": Jsonb(rows, dumps=bytes), "blobs": b"".join(blobs)}
