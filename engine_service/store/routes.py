"""Which flows listen for an event, and the signals that came before their run."""

from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec

from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup, GroupedStatement
from engine_service.store.rows import reader
from engine_service.store.signals import Signal
from engine_service.store.statements import statements
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("routes")


class Listeners(NamedTuple):
    # By flow, its newest version.
    versions: dict[str, int]
    # Whether a webhook has the event's name.
    is_webhook: bool


class RunKey(NamedTuple):
    organisation_id: int
    flow: str
    key: str


class KeptSignal(msgspec.Struct):
    id: int
    flow: str
    key: str
    name: str
    event: str | None
    received_at: datetime


class Forgotten(msgspec.Struct):
    """A kept signal that no run came for."""

    organisation_id: int
    flow: str
    key: str
    name: str
    # The one that delivered it, if any.
    webhook: str | None


_read_kept = reader(KeptSignal)
_read_forgotten = reader(Forgotten)


class Routes:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._listeners = GroupedLookup(session, _SQL["listening"])
        self._keeps = GroupedStatement(session, _SQL["keep"], most=limits.MAILBOX)
        self._kept = GroupedLookup(session, _SQL["has_kept"])

    async def listening(self, organisation_id: int, event: str) -> Listeners:
        row = await self._listeners.submit({"organisation_id": organisation_id, "event": event})
        assert row
        return Listeners(row.versions or {}, bool(row.is_webhook))

    async def set_signal_events(self, organisation_id: int, flow: str, events: list[str]) -> None:
        await self._session.fetch(
            _SQL["set_signal_events"], organisation_id=organisation_id, flow=flow, events=events
        )

    async def keep(self, signal: Signal) -> None:
        """For the run that will have the signal's flow and key."""
        signal.prepare()
        if not await self._keeps.submit(signal, len(signal.payload)):
            message = (
                f"{limits.MAILBOX} signals wait for a run with the key {quote(signal.key or '')}"
            )
            raise Fault(Reason.REASON_MAILBOX_FULL, message)

    async def has_kept(self, key: RunKey) -> bool:
        return bool(await self._kept.submit(key._asdict()))

    async def hand_over(self, key: RunKey, run_id: str) -> None:
        """Moves the kept signals to an unfinished run's mailbox. Lock its wait row first."""
        await self._session.fetch(_SQL["hand_over"], run_id=run_id, **key._asdict())

    async def page_of_kept(
        self,
        organisation_id: int,
        flow: str | None,
        key: str | None,
        before: int | None,
        count: int,
    ) -> list[KeptSignal]:
        wanted = {"flow": flow, "key": key, "before": before, "count": count}
        rows = await self._session.search(
            _SQL["list_kept"], organisation_id=organisation_id, **wanted
        )
        return [_read_kept(row) for row in rows]

    async def forget_kept(self, age: timedelta) -> list[Forgotten]:
        """Removes some of the signals that are this old. Call it until it gives none."""
        rows = await self._session.fetch(_SQL["forget_kept"], age=age)
        return [_read_forgotten(row) for row in rows]
