"""Each run's mailbox.

A mailbox has a limit, but signals that the flow never reads must not keep out one that it needs. So
a full mailbox still takes a signal whose name one of the flow's `signal` nodes can wait for, up to
ten times the limit.
"""

import asyncio
import hashlib
import secrets
import time
from datetime import datetime
from weakref import WeakValueDictionary

import msgspec
from google.protobuf.message import DecodeError

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.store.database import RETRY_SECONDS, Session, Unavailable
from engine_service.store.grouping import Blob, GroupedLookup, GroupedStatement
from engine_service.store.rows import Row, reader
from engine_service.store.runs import has_ended, no_run
from engine_service.store.statements import statements
from ripresa.v1.graph_pb2 import Graph
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("signals")
_ROOM_FOR_EXPECTED = 10 * limits.MAILBOX


class Signal(msgspec.Struct):
    organisation_id: int
    run_id: str
    # Set if the caller named the run by its flow and key.
    flow: str | None
    key: str | None
    name: str
    payload: Blob
    request_id: str | None
    # The name of the event that it came as, if it did.
    event: str | None = None
    digest: bytes = b""
    # It is refused if the run holds this many that are unread.
    room: int = limits.MAILBOX

    def prepare(self) -> None:
        self.digest = hashlib.sha256(self.name.encode() + b"\0" + self.payload).digest()
        # Every signal needs an id, as the statement is sent again if its answer is lost.
        self.request_id = self.request_id or secrets.token_hex(16)


class Unread(msgspec.Struct):
    """A run's unread signals of one name."""

    name: str
    count: int
    first_received_at: datetime


_read_unread = reader(Unread)


class Received(msgspec.Struct):
    id: int
    payload: bytes
    received_at: datetime


class Signals:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._adds = GroupedStatement(session, _SQL["add"], most_of_a_name=limits.MAILBOX)
        self._oldest = GroupedLookup(session, _SQL["oldest"])
        # A statement takes one signal for each run, so a run's others wait here, in order.
        self._run_locks = WeakValueDictionary[tuple[int, str], asyncio.Lock]()

    async def add(self, signal: Signal) -> str:
        """Nudges the run too. Returns the run that has the signal, from this call or an earlier."""
        signal.prepare()
        row = await self._submit_until_judged(signal)
        match row.verdict:
            case "no run":
                raise no_run(signal.run_id)
            case "ended":
                raise has_ended(row.run_id)
            case "reused":
                message = f"request_id {quote(signal.request_id or '')} has sent another signal"
                raise Fault(Reason.REASON_REQUEST_ID_REUSED, message)
            case "name full":
                message = (
                    f"the run holds {limits.MAILBOX} unread signals named {quote(signal.name)}"
                )
                raise Fault(Reason.REASON_MAILBOX_FULL, message)
            case "full":
                message = f"the run holds {signal.room:,} or more unread signals"
                if signal.room < _ROOM_FOR_EXPECTED:
                    message += f", and no node of its flow waits for {quote(signal.name)}"
                raise Fault(Reason.REASON_MAILBOX_FULL, message)
        return str(row.run_id)

    async def _submit_until_judged(self, signal: Signal) -> Row:
        give_up = time.monotonic() + RETRY_SECONDS
        async with self._run_locks.setdefault(
            (signal.organisation_id, signal.run_id), asyncio.Lock()
        ):
            while time.monotonic() < give_up:
                if not (row := await self._adds.submit(signal, len(signal.payload))):
                    continue  # Something else changed the run's wait row meanwhile.
                is_crowded = row.verdict == "full" and signal.room < _ROOM_FOR_EXPECTED
                if not (is_crowded and await self._is_expected(signal)):
                    return row
                signal.room = _ROOM_FOR_EXPECTED
        raise Unavailable

    async def _is_expected(self, signal: Signal) -> bool:
        row = await self._session.one(_SQL["graph"], run_id=signal.run_id)
        try:
            nodes = Graph.FromString(row.graph if row else b"").nodes
        except DecodeError:
            return False
        return any(_could_render_as(node.signal.name, signal.name) for node in nodes)

    async def unread(self, run_id: str) -> list[Unread]:
        rows = await self._session.fetch(_SQL["unread"], run_id=run_id)
        return [_read_unread(row) for row in rows]

    async def oldest(
        self, run_id: str, name: str, until: datetime, taken: list[int]
    ) -> Received | None:
        """The first that came in time, but for those already `taken`."""
        row = await self._oldest.read_sized(
            {"run_id": run_id, "name": name, "until": until, "taken": taken}
        )
        return Received(row.id, row.payload, row.received_at) if row else None


def _could_render_as(template: str, name: str) -> bool:
    """Of a name that is computed, only the text before and after its expressions is known."""
    if "{{" not in template:
        return template == name
    before, after = template.partition("{{")[0], template.rpartition("}}")[2]
    return name.strip().startswith(before.strip()) and name.strip().endswith(after.strip())
