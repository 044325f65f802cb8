"""Runs' places in the queues of their flows."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from engine_service.core.nodes.concurrency import Queue
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedStatement, as_json
from engine_service.store.rows import reader
from engine_service.store.statements import statements

_SQL = statements("places")


class QueueStatus(msgspec.Struct):
    """How a run stands after a hand-out, and what else that did."""

    # Whether it has joined the queues of its trigger's `concurrency`.
    has_joined: bool
    is_queued: bool
    has_nudged: bool
    # Whether there are changes that the hand-out has yet to see to.
    has_more: bool


class Position(msgspec.Struct):
    """Where a run waits."""

    stage: int
    key: str
    limit: int
    ahead: int
    # The first few runs that have the places.
    holders: list[str]


_read_status = reader(QueueStatus)
_read_position = reader(Position)


class Places:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._hand_outs = GroupedStatement(session, _SQL["hand_out"])

    async def join(
        self,
        organisation_id: int,
        flow: str,
        run_ids: Sequence[str],
        queues: Sequence[Queue],
        *,
        first_state: Literal["later", "waiting", "granted"] = "waiting",
    ) -> None:
        """`first_state` is that of each run's first place. `granted` ignores the limit."""
        await self._session.fetch(
            _SQL["join"],
            organisation_id=organisation_id,
            flow=flow,
            rows=as_json([{"run_id": id, "queues": queues} for id in run_ids]),
            first_state=first_state,
        )

    async def hand_out(self, run_id: str | None = None, epoch: int | None = None) -> QueueStatus:
        """Gives the free places of all queues to those who are next. It may be asked for a run."""
        row = await self._hand_outs.submit({"run_id": run_id, "epoch": epoch})
        assert row
        return _read_status(row)

    async def review(self, organisation_id: int, flow: str) -> None:
        """Has the next hand-out look at all of a flow's queues, as their limits have changed."""
        await self._session.fetch(_SQL["review"], organisation_id=organisation_id, flow=flow)

    async def any_in(self, organisation_id: int, flow: str, queue: Queue) -> str | None:
        """A run that has a place in the queue, or else one that waits for it."""
        row = await self._session.one(
            _SQL["any_in"],
            organisation_id=organisation_id,
            flow=flow,
            stage=queue.stage,
            key=queue.key,
        )
        return row.run_id if row else None

    async def position(self, run_id: str) -> Position | None:
        row = await self._session.one(_SQL["position"], run_id=run_id)
        return _read_position(row) if row else None
