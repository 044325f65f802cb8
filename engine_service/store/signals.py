"""Each run's mailbox."""

import asyncio
import hashlib
import secrets
import time
from datetime import datetime
from weakref import WeakValueDictionary

import msgspec

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.store.batch import Batch, Blob, Lookup
from engine_service.store.database import PATIENCE_SECONDS, Row, Session, Unavailable
from engine_service.store.runs import has_ended, no_run
from engine_service.store.statements import statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("signals")


class Signal(msgspec.Struct):
    organisation_id: int
    run_id: str
    # If the run was named by these.
    flow: str | None
    key: str | None
    name: str
    payload: Blob
    request_id: str | None
    digest: bytes = b""


class Signals:
    def __init__(self, session: Session) -> None:
        self._adds = Batch(session, _SQL["add"], most=limits.MAILBOX)
        self._looks = Lookup(session, _SQL["oldest"])
        # A statement takes one signal for each run, so a run's others wait here, in order.
        self._turns = WeakValueDictionary[tuple[int, str], asyncio.Lock]()

    async def add(self, signal: Signal) -> str:
        """Nudges the run too. Returns the run that has the signal, from this call or an earlier."""
        signal.digest = hashlib.sha256(signal.name.encode() + b"\0" + signal.payload).digest()
        # The statement itself is sent again if its answer is lost.
        signal.request_id = signal.request_id or secrets.token_hex(16)
        verdict, run_id = await self._submit_in_turn(signal)
        match verdict:
            case "no run":
                raise no_run(signal.run_id)
            case "ended":
                raise has_ended(run_id)
            case "reused":
                message = f"request_id {quote(signal.request_id)} has sent another signal"
                raise Fault(Reason.REASON_REQUEST_ID_REUSED, message)
            case "full":
                message = f"the run holds {limits.MAILBOX} signals that it has not read"
                raise Fault(Reason.REASON_MAILBOX_FULL, message)
        return str(run_id)

    async def _submit_in_turn(self, signal: Signal) -> Row:
        give_up = time.monotonic() + PATIENCE_SECONDS
        async with self._turns.setdefault((signal.organisation_id, signal.run_id), asyncio.Lock()):
            while time.monotonic() < give_up:
                if row := await self._adds.submit(signal, len(signal.payload)):
                    return row
        raise Unavailable

    async def oldest(
        self, run_id: str, name: str, until: datetime, taken: list[int]
    ) -> tuple[int, bytes] | None:
        """The id and payload of the first that came in time, but for those already `taken`."""
        row = await self._looks.submit(
            {"run_id": run_id, "name": name, "until": until, "taken": taken}
        )
        return (row[0], row[1]) if row else None
