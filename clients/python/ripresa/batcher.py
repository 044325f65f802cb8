"""Gathers the calls made in one turn of the event loop. It never waits to fill a batch."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf import message_factory

from ripresa.errors import Unavailable, from_status
from ripresa.v1.engine_service_pb2 import BatchCall, BatchRequest

_MOST_CALLS = 1_000
# A larger request goes by itself, where it delays no other and none shares its fate.
_LARGEST_CALL = 16 << 10
_FIELDS = {
    message_factory.GetMessageClass(field.message_type): field.name
    for field in BatchCall.DESCRIPTOR.fields
    if field.message_type
}

_Call = tuple[Any, asyncio.Future[Any]]


class Batcher:
    def __init__(
        self, send: Callable[[Any], Awaitable[Any]], stream: Callable[[Any], AsyncIterator[Any]]
    ) -> None:
        self._send = send
        self._stream = stream
        self._gathered: list[_Call] = []
        self._flights: set[asyncio.Task[None]] = set()

    def submit(self, request: Any) -> Awaitable[Any]:
        if type(request) not in _FIELDS or request.ByteSize() > _LARGEST_CALL:
            return self._send(request)
        if not self._gathered or len(self._gathered) == _MOST_CALLS:
            # The task first runs once this turn's other callers have added theirs.
            self._gathered = []
            self._flights.add(flight := asyncio.create_task(self._fly(self._gathered)))
            flight.add_done_callback(self._flights.discard)
        answer = asyncio.get_running_loop().create_future()
        self._gathered.append((request, answer))
        return answer

    async def landed(self) -> None:
        if self._flights:
            await asyncio.wait(self._flights)

    async def _fly(self, calls: list[_Call]) -> None:
        if self._gathered is calls:
            self._gathered = []
        flight, answers = asyncio.current_task(), [answer for _, answer in calls]

        def hang_up_if_nobody_waits(answer: asyncio.Future[Any]) -> None:
            if flight and answer.cancelled() and all(each.done() for each in answers):
                flight.cancel()

        for answer in answers:
            answer.add_done_callback(hang_up_if_nobody_waits)
        failure: Exception = Unavailable("the call was cut short")
        try:
            if len(calls) == 1:
                _settle(answers[0], await self._send(calls[0][0]))
            else:
                await self._exchange(calls)
        except Exception as error:
            failure = error
        finally:
            for answer in answers:
                _settle(answer, failure)

    async def _exchange(self, calls: list[_Call]) -> None:
        batch = BatchRequest()
        for request, _ in calls:
            batch.calls.add(**{_FIELDS[type(request)]: request})
        async for response in self._stream(batch):
            for result in response.results:
                reply = getattr(result, field := result.WhichOneof("result"))
                if field == "error":
                    reply = from_status(reply.code, reply.message, reply.details)
                _settle(calls[result.index][1], reply)


def _settle(answer: asyncio.Future[Any], outcome: object) -> None:
    if answer.done():
        return
    if isinstance(outcome, Exception):
        answer.set_exception(outcome)
    else:
        answer.set_result(outcome)
