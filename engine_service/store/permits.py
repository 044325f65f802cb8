"""Permits to make an attempt on a connection that has a rate or a concurrency."""

from datetime import datetime, timedelta
from typing import Literal

import msgspec

from engine_service.store.database import Session
from engine_service.store.grouping import GroupedStatement
from engine_service.store.rows import reader
from engine_service.store.statements import statements

_SQL = statements("permits")

# What a request is allowed for reaching its server, which may count it only then.
_TRANSIT = timedelta(milliseconds=250)


class PermitRequest(msgspec.Struct, omit_defaults=True):
    """Each is safe to send again, and each grants what the connection has room for.

    ask     Takes a ticket for the visit, unless it has one. A grant lasts as long as a claim.
    use     The same, and if it is granted the attempt begins now. It may last `seconds`.
    end     The attempt is over, after `seconds`.
    look    Nothing more.
    """

    action: Literal["ask", "use", "end", "look"]
    organisation_id: int
    connection: str
    run_id: str | None = None
    epoch: int | None = None
    visit: int | None = None
    attempt: str | None = None
    seconds: float | None = None


class Granted(msgspec.Struct):
    is_granted: bool
    has_nudged: bool
    # If any attempt still waits: when time alone may make room for it.
    again_at: datetime | None


_read_granted = reader(Granted)


class Permits:
    def __init__(self, session: Session, claim: timedelta) -> None:
        self._session = session
        self._requests = GroupedStatement(session, _SQL["hand_out"], lease=claim, transit=_TRANSIT)

    async def send(self, request: PermitRequest) -> Granted:
        row = await self._requests.submit(request)
        assert row
        return _read_granted(row)

    async def leave(self, run_id: str, visit: int) -> None:
        """Gives back the ticket of a visit that is not to make its attempt."""
        await self._session.fetch(_SQL["leave"], run_id=run_id, visit=visit)

    async def to_look_at(self) -> list[PermitRequest]:
        """A `look` at each connection for which some attempt waits, or a permit has lapsed."""
        rows = await self._session.fetch(_SQL["to_look_at"])
        return [PermitRequest("look", row.organisation_id, row.connection) for row in rows]
