"""`Batch`: many calls in one, through the same handlers and permissions as each by itself."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, TypeVar

from google.protobuf.message import Message

from engine_service.api import requests
from engine_service.api.access import authorise
from engine_service.api.errors import status_of
from engine_service.core.limits import MIB
from engine_service.store.tokens import Caller
from ripresa.v1 import engine_service_pb2 as pb

T = TypeVar("T")

_MOST_CALLS = 1_000
# Runs begin a wave at a time, so the database commits one wave while the engine walks the next.
_WAVE = 32
# With the one result that may go over it, a message stays under the 4 MiB that clients accept.
_MESSAGE_BYTES = 1 * MIB


class Batch:
    def __init__(self, **handlers: Callable[[Caller, Any], Awaitable[Message]]) -> None:
        """The handlers, by their field in `BatchCall`."""
        self._rpcs = {
            field: (field.title().replace("_", ""), handler) for field, handler in handlers.items()
        }

    async def __call__(
        self, caller: Caller, request: pb.BatchRequest
    ) -> AsyncIterator[pb.BatchResponse]:
        requests.in_range("the number of calls", len(request.calls), _MOST_CALLS)
        calls: list[asyncio.Task[dict[str, Any]]] = []
        spawn, runs = asyncio.get_running_loop().create_task, 0
        try:
            for index, call in enumerate(request.calls):
                calls.append(spawn(self._make(caller, index, call)))
                if call.HasField("run") and not (runs := runs + 1) % _WAVE:
                    await asyncio.sleep(0)
            async for finished in as_they_finish(calls):
                response, size = pb.BatchResponse(), 0
                for result in finished:
                    if size > _MESSAGE_BYTES:
                        yield response
                        response, size = pb.BatchResponse(), 0
                    size += response.results.add(**result).ByteSize()
                yield response
        finally:
            # As when a single call's caller hangs up: the waiting stops, and the runs go on.
            for task in calls:
                task.cancel()

    async def _make(self, caller: Caller, index: int, call: pb.BatchCall) -> dict[str, Any]:
        try:
            if (field := call.WhichOneof("request")) is None:
                raise requests.missing(f"calls[{index}].request")
            rpc, handler = self._rpcs[field]
            authorise(caller, rpc)
            return {"index": index, field: await handler(caller, getattr(call, field))}
        except Exception as error:
            status = status_of(error, "Batch", caller.language)
            return {"index": index, "error": pb.BatchError.FromString(status.SerializeToString())}


async def as_they_finish(tasks: Sequence[asyncio.Task[T]]) -> AsyncIterator[list[T]]:
    """Each time, the results of all that have finished since the last. It never waits for more."""
    finished: list[asyncio.Task[T]] = []
    some_finished, left = asyncio.Event(), len(tasks)

    def note(task: asyncio.Task[T]) -> None:
        finished.append(task)
        some_finished.set()

    for task in tasks:
        task.add_done_callback(note)
    while left:
        await some_finished.wait()
        some_finished.clear()
        results = [task.result() for task in finished]
        finished.clear()
        left -= len(results)
        yield results
