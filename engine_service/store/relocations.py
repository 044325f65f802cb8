"""Puts runs on other versions of their flows. These are all for use in a transaction."""

from datetime import datetime

import msgspec

from engine_service.store.commits import PartRow
from engine_service.store.database import Session
from engine_service.store.grouping import Blob, GroupedStatement
from engine_service.store.statements import statements
from engine_service.store.steps import StepRow

_SQL = statements("relocations")


class Rewrite(msgspec.Struct):
    run_id: str
    organisation_id: int
    version: int
    # How the run was when it was read: the SHA-256 of its continuation, and when it had failed.
    seen_digest: bytes
    ended_at: datetime | None
    new_ended_at: datetime | None
    continuation: Blob
    is_due: bool
    undos_left: int
    steps: list[StepRow]
    parts: list[PartRow]
    dropped_prefixes: list[int]


class Relocations:
    def __init__(self, session: Session) -> None:
        self._rewrites = GroupedStatement(session, _SQL["rewrite"])

    async def rewrite(self, run: Rewrite) -> bool:
        """False if the run has changed since it was read, or an engine holds it."""
        size = len(run.continuation) + sum(len(part.data) for part in run.parts)
        return bool(await self._rewrites.submit(run, size))
