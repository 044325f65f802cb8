"""Where the editor draws each flow's nodes."""

from engine_service.store.database import Session
from engine_service.store.statements import statements
from ripresa.v1.graph_pb2 import Layout

_SQL = statements("layouts")


class Layouts:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def read(self, organisation_id: int, name: str) -> Layout:
        rows = await self._session.fetch(_SQL["read"], organisation_id=organisation_id, name=name)
        return Layout.FromString(rows[0].layout if rows else b"")

    async def save(self, organisation_id: int, name: str, layout: Layout) -> None:
        data = layout.SerializeToString()
        await self._session.fetch(
            _SQL["save"], organisation_id=organisation_id, name=name, layout=data
        )

    async def delete(self, organisation_id: int, name: str) -> None:
        await self._session.fetch(_SQL["delete"], organisation_id=organisation_id, name=name)
