"""Gathers the calls made in one turn of the event loop. It never waits to fill a batch."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf import message_factory

from ripresa.errors import Unavailable, from_status
from ripresa.v1.engine_service_pb2 import BatchCall, BatchResult, BatchStreamRequest

Exchange = Callable[[AsyncIterator[BatchStreamRequest]], AsyncIterator[Any]]

_MOST_CALLS = 1_000
# Of one message, and far below the largest that an engine takes. Further calls open a new stream.
_MOST_BYTES = 1 << 20
# A larger request goes by itself, where it delays no other and none shares its fate.
_LARGEST_CALL = 16 << 10
# With all its calls answered, a stream stays open this long for their callers' next.
_LINGER_SECONDS = 0.01
_FIELDS = {
    message_factory.GetMessageClass(field.message_type): field.name
    for field in BatchCall.DESCRIPTOR.fields
    if field.message_type
}


class Batcher:
    def __init__(self, send: Callable[[Any], Awaitable[Any]], exchange: Exchange) -> None:
        self._send = send
        self._exchange = exchange
        self._newest: _Flight | None = None
        self._flights: set[asyncio.Task[None]] = set()

    async def submit(self, request: Any) -> Any:
        if (field := _FIELDS.get(type(request))) and (size := request.ByteSize()) <= _LARGEST_CALL:
            if not (self._newest and self._newest.takes_calls):
                # Its task first runs once this turn's other callers have added theirs.
                self._newest = _Flight()
                self._flights.add(task := asyncio.create_task(self._newest.fly(self._exchange)))
                task.add_done_callback(self._flights.discard)
                task.add_done_callback(self._newest.land)
            if (reply := await self._newest.carry(field, request, size)) is not None:
                return reply
        return await self._send(request)

    async def landed(self) -> None:
        if self._flights:
            await asyncio.wait(self._flights)


class _Flight:
    """One `BatchStream`, with a message for each turn's calls."""

    def __init__(self) -> None:
        self.takes_calls = True
        self._count = 0
        self._unsent = BatchStreamRequest()
        self._unsent_bytes = 0
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._wake = asyncio.Event()

    async def carry(self, field: str, request: Any, size: int) -> Any:
        """The reply, or `None` if the call is better sent plain."""
        index, self._count = self._count, self._count + 1
        self._unsent_bytes += size
        self.takes_calls = self._count < _MOST_CALLS and self._unsent_bytes < _MOST_BYTES
        self._unsent.calls.add(**{field: request})
        self._answers[index] = answer = asyncio.Future[Any]()
        self._wake.set()
        try:
            return await answer
        except asyncio.CancelledError:
            if self._answers.pop(index, None):
                self._unsent.hang_ups.append(index)
                self._wake.set()
            raise

    async def fly(self, exchange: Exchange) -> None:
        if self._count == 1:
            self.takes_calls = False
            return
        async for response in exchange(self._messages()):
            for result in response.results:
                self._note(result)
            if not self._answers:
                asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._wake.set)

    def land(self, flying: asyncio.Task[None]) -> None:
        self.takes_calls = False
        self._wake.set()
        cause = Unavailable("the call was cut short") if flying.cancelled() else flying.exception()
        while self._answers:
            _settle(self._answers.popitem()[1], cause)

    async def _messages(self) -> AsyncIterator[BatchStreamRequest]:
        while True:
            await self._wake.wait()
            self._wake.clear()
            message, self._unsent, self._unsent_bytes = self._unsent, BatchStreamRequest(), 0
            # Better to end between two turns than to split one's calls, which then commit apart.
            self.takes_calls &= self._count < 0.8 * _MOST_CALLS
            if message.calls or message.hang_ups:
                yield message
            if not (self._answers or self._wake.is_set()):
                self.takes_calls = False
                return

    def _note(self, result: BatchResult) -> None:
        reply = getattr(result, field := result.WhichOneof("result") or "error")
        if field == "error":
            reply = from_status(reply.code, reply.message, reply.details)
            if isinstance(reply, Unavailable):
                self.takes_calls = False  # The next try may then reach another engine.
        if answer := self._answers.pop(result.index, None):
            _settle(answer, reply)


def _settle(answer: asyncio.Future[Any], outcome: object) -> None:
    if answer.done():
        return
    if isinstance(outcome, BaseException):
        answer.set_exception(outcome)
    else:
        answer.set_result(outcome)
