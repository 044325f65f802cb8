"""Each run's mailbox."""

import hashlib
from datetime import datetime

import msgspec

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.store.batch import Batch
from engine_service.store.database import Session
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
    payload: bytes
    request_id: str | None

    def parameters(self) -> dict[str, object]:
        digest = hashlib.sha256(self.name.encode() + b"\0" + self.payload).digest()
        return {**msgspec.structs.asdict(self), "digest": digest}


class Signals:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._looks = Batch(session, _SQL["oldest"])

    async def sent_before(self, signal: Signal) -> str | None:
        """The run that has already been given this request's signal."""
        row = signal.request_id and await self._session.one(
            _SQL["sent_before"], **signal.parameters()
        )
        if row and not row[1]:
            message = f"request_id {quote(signal.request_id or '')} has sent another signal"
            raise Fault(Reason.REASON_REQUEST_ID_REUSED, message)
        return row[0] if row else None

    async def add(self, signal: Signal) -> None:
        """The run's wait row must be locked, which keeps the count and the order true."""
        if not await self._session.one(_SQL["add"], most=limits.MAILBOX, **signal.parameters()):
            message = f"the run holds {limits.MAILBOX} signals that it has not read"
            raise Fault(Reason.REASON_MAILBOX_FULL, message)

    async def oldest(
        self, run_id: str, name: str, until: datetime, taken: list[int]
    ) -> tuple[int, bytes] | None:
        """The id and payload of the first that came in time, but for those already `taken`."""
        row = await self._looks.submit(
            {"run_id": run_id, "name": name, "until": until, "taken": taken}
        )
        return (row[0], row[1]) if row else None
