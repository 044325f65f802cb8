"""Lets many small transactions be one, as group commit does for statements."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Generic, NamedTuple, TypeVar

from engine_service.store.database import Locked, Unavailable
from engine_service.tasks import Tasks

S = TypeVar("S")
T = TypeVar("T")

# No more than a grouped statement takes, so that a group locks its rows in one, and so in order.
_MOST_MEMBERS = 128


class _Member(NamedTuple):
    work: Callable[[Any], Awaitable[Any]]
    answer: asyncio.Future[Any]


class SharedTransactions(Generic[S]):
    """Whatever work arrives while one transaction runs goes together in the next.

    The members run side by side, so each of their grouped statements is sent once for them all. If
    one of them raises, all is rolled back and each half is tried apart, until that one is alone.
    """

    def __init__(self, transact: Callable[[Callable[[S], Awaitable[Any]]], Awaitable[Any]]) -> None:
        self._transact = transact
        # By organisation, and then by run. A run is in a group only once.
        self._queues: dict[int, list[tuple[str, _Member]]] = {}
        self._tasks = Tasks()

    def run(
        self, organisation_id: int, run_id: str, work: Callable[[S], Awaitable[T]]
    ) -> Awaitable[T]:
        """`work` may be run again. Its first statement must lock the run, and be a grouped one."""
        if organisation_id not in self._queues:
            self._queues[organisation_id] = []
            self._tasks.spawn(self._run_until_empty(organisation_id))
        self._queues[organisation_id].append((run_id, member := _Member(work, asyncio.Future())))
        return asyncio.shield(member.answer)

    async def _run_until_empty(self, organisation_id: int) -> None:
        try:
            while queue := self._queues[organisation_id]:
                group, rest = dict[str, _Member](), []
                for run_id, member in queue:
                    if run_id in group or len(group) == _MOST_MEMBERS:
                        rest.append((run_id, member))
                    else:
                        group[run_id] = member
                self._queues[organisation_id] = rest
                await self._run(list(group.values()))
        finally:
            del self._queues[organisation_id]

    async def _run(self, members: list[_Member]) -> None:
        async def all_work(store: S) -> list[Any]:
            # All must have stopped using the connection before it is rolled back.
            works = (member.work(store) for member in members)
            results = await asyncio.gather(*works, return_exceptions=True)
            if errors := [each for each in results if isinstance(each, BaseException)]:
                raise errors[0]
            return results

        try:
            results = await self._transact(all_work)
        except Exception as error:
            is_outage = isinstance(error, Unavailable) and not isinstance(error, Locked)
            if len(members) > 1 and not is_outage:
                middle = len(members) // 2
                self._tasks.spawn(self._run(members[:middle]))
                self._tasks.spawn(self._run(members[middle:]))
                return
            for member in members:
                member.answer.set_exception(error)
        else:
            for member, result in zip(members, results, strict=True):
                member.answer.set_result(result)
