"""The audit log. An entry is written in the transaction of the change that it records."""

from datetime import datetime

import msgspec

from engine_service.core.values import encode
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedStatement
from engine_service.store.rows import reader
from engine_service.store.statements import statements
from engine_service.store.tokens import Caller

_SQL = statements("audit")


class Entry(msgspec.Struct):
    id: int
    at: datetime
    actor: str
    via: str
    action: str
    subject: str
    detail: str


class AuditFilter(msgspec.Struct):
    """What is empty lets every entry through."""

    actor: str
    action: str
    subject: str
    since: datetime | None
    until: datetime | None


_read_entry = reader(Entry)


class Audit:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._records = GroupedStatement(session, _SQL["record"])

    async def record(
        self, caller: Caller, action: str, subject: str, detail: object = None
    ) -> None:
        await self._records.submit(
            {
                "organisation_id": caller.scope or 0,
                "actor": caller.name,
                "via": caller.via,
                "action": action,
                "subject": subject,
                "detail": encode(detail or {}).decode(),
            }
        )

    async def page(
        self, organisation_id: int | None, wanted: AuditFilter, before: int, count: int
    ) -> list[Entry]:
        rows = await self._session.search(
            _SQL["list"],
            organisation_id=organisation_id or 0,
            before=before,
            count=count,
            **msgspec.structs.asdict(wanted),
        )
        return [_read_entry(row) for row in rows]
