"""Hands on the results of many tasks as they finish."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Gathering(Generic[T]):
    """Each iteration waits for one task, and gives the results of all that have finished."""

    def __init__(self, tasks: Iterable[asyncio.Task[T]] = ()) -> None:
        self._left = 0
        self._finished: list[asyncio.Task[T]] = []
        self._some_finished = asyncio.Event()
        for task in tasks:
            self.add(task)

    def add(self, task: asyncio.Task[T]) -> None:
        """A task may add others. One that is cancelled has no result."""
        self._left += 1
        task.add_done_callback(self._note)

    async def __aiter__(self) -> AsyncIterator[list[T]]:
        while self._left:
            await self._some_finished.wait()
            self._some_finished.clear()
            finished, self._finished = self._finished, []
            self._left -= len(finished)
            yield [task.result() for task in finished if not task.cancelled()]

    def _note(self, task: asyncio.Task[T]) -> None:
        self._finished.append(task)
        self._some_finished.set()
