"""Gathers the calls made in one turn of the event loop. It never waits to fill a batch."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf import message_factory

from ripresa.errors import Unavailable, from_status
from ripresa.transport import rpc_for
from ripresa.v1.engine_service_pb2 import BatchCall, BatchResult, BatchStreamRequest

OpenStream = Callable[[AsyncIterator[BatchStreamRequest]], AsyncIterator[Any]]

_MOST_CALLS = 1_000
# The most in one message, far below what an engine takes. Further calls open a new stream.
_MOST_BYTES = 1 << 20
# A larger request is sent alone, so that it cannot delay other calls or make them fail.
_LARGEST_CALL = 16 << 10
# Once all its calls are answered, a stream stays open this long in case more calls follow.
_LINGER_SECONDS = 0.01
# For each type of request that can be batched, its field in a `BatchCall`.
_BATCH_FIELDS = {
    message_factory.GetMessageClass(field.message_type): field.name
    for field in BatchCall.DESCRIPTOR.fields
    if field.message_type
}


class Batcher:
    def __init__(
        self, send_alone: Callable[[Any], Awaitable[Any]], open_stream: OpenStream
    ) -> None:
        self._send_alone = send_alone
        self._open_stream = open_stream
        self._current: _Stream | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def submit(self, request: Any) -> Any:
        if (field := _BATCH_FIELDS.get(type(request))) and (
            size := request.ByteSize()
        ) <= _LARGEST_CALL:
            if not (self._current and self._current.takes_calls):
                # The task starts in the loop's next turn, after this turn's calls have been added.
                self._current = _Stream()
                self._tasks.add(task := asyncio.create_task(self._current.run(self._open_stream)))
                task.add_done_callback(self._tasks.discard)
                task.add_done_callback(self._current.close)
            stream = self._current
            if (reply := await stream.call(field, request, size)) is not None:
                return reply
            if stream.was_opened and not rpc_for(request.DESCRIPTOR).is_repeatable:
                raise Unavailable("no answer came; it may have been done")
        return await self._send_alone(request)

    async def wait_closed(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)


class _Stream:
    """One `BatchStream`, with a message for each turn's calls."""

    def __init__(self) -> None:
        self.takes_calls = True
        self.was_opened = False
        self._count = 0
        self._unsent = BatchStreamRequest()
        self._unsent_bytes = 0
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self._wake = asyncio.Event()

    async def call(self, field: str, request: Any, size: int) -> Any:
        """The reply, or `None` if the stream was never opened, or has ended without one."""
        index, self._count = self._count, self._count + 1
        self._unsent_bytes += size
        self.takes_calls = self._count < _MOST_CALLS and self._unsent_bytes < _MOST_BYTES
        self._unsent.calls.add(**{field: request})
        answer: asyncio.Future[Any] = asyncio.Future()
        self._answers[index] = answer
        self._wake.set()
        try:
            return await answer
        except asyncio.CancelledError:
            if self._answers.pop(index, None):
                self._unsent.hang_ups.append(index)
                self._wake.set()
            raise

    async def run(self, open_stream: OpenStream) -> None:
        if self._count == 1:  # One call costs less as an ordinary RPC.
            self.takes_calls = False
            return
        self.was_opened = True
        async for response in open_stream(self._messages()):
            for result in response.results:
                self._deliver(result)
            if not self._answers:
                asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._wake.set)

    def close(self, task: asyncio.Task[None]) -> None:
        """Gives each unanswered call the stream's error or, if it had none, `None`."""
        self.takes_calls = False
        self._wake.set()
        cause = Unavailable("the call was cut short") if task.cancelled() else task.exception()
        while self._answers:
            _settle(self._answers.popitem()[1], cause)

    async def _messages(self) -> AsyncIterator[BatchStreamRequest]:
        while True:
            await self._wake.wait()
            self._wake.clear()
            message, self._unsent, self._unsent_bytes = self._unsent, BatchStreamRequest(), 0
            # Retire a nearly full stream now. If it filled up in the middle of a turn, that turn's
            # calls would be split over two streams, and so over two commits.
            self.takes_calls &= self._count < 0.8 * _MOST_CALLS
            if message.calls or message.hang_ups:
                yield message
            if not (self._answers or self._wake.is_set()):
                self.takes_calls = False
                return

    def _deliver(self, result: BatchResult) -> None:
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
