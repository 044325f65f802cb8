"""Flows and their versions."""

from datetime import datetime

import msgspec

from engine_service.store.database import Database, statements

_SQL = statements("flows")


class FlowVersion(msgspec.Struct):
    name: str
    version: int
    graph: bytes
    saved_by: str
    saved_at: datetime


class Flows:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(
        self, organisation_id: int, name: str, graph: bytes, saved_by: str, expected: int | None
    ) -> int | None:
        """Returns the newest version, or `None` if it was not the one expected."""
        parameters = {"graph": graph, "saved_by": saved_by, "expected": expected}
        rows = await self._database.fetch(
            _SQL["save"], {"organisation_id": organisation_id, "name": name, **parameters}
        )
        return rows[0][0] if rows else None

    async def newest(self, organisation_id: int, name: str) -> int:
        """0 if there is no such flow."""
        rows = await self._database.fetch(
            _SQL["newest"], {"organisation_id": organisation_id, "name": name}
        )
        return rows[0][0] if rows else 0

    async def read(self, organisation_id: int, name: str, version: int) -> FlowVersion | None:
        rows = await self._database.fetch(
            _SQL["read"], {"organisation_id": organisation_id, "name": name, "version": version}
        )
        return FlowVersion(*rows[0]) if rows else None
