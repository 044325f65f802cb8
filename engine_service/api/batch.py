"""Many calls in one, through the same handlers and permissions as each by itself."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, TypeVar

from google.protobuf.message import Message
from google.rpc.code_pb2 import Code

from engine_service.api import requests
from engine_service.api.access import Sender, authorise
from engine_service.api.errors import status_of
from engine_service.api.gathering import Gathering
from engine_service.core.faults import Fault
from engine_service.core.limits import MIB
from engine_service.store.tokens import Caller
from engine_service.telemetry import Metrics
from ripresa.v1 import engine_service_pb2 as pb

Response = TypeVar("Response", pb.BatchResponse, pb.BatchStreamResponse)
# Calls, the earlier ones to hang up on, and who sends them.
_Part = tuple[Sequence[pb.BatchCall], Sequence[int], Sender]
# The fields of a `BatchResult`.
_Result = dict[str, Any]

_MOST_CALLS = 1_000
# Runs begin a wave at a time, so the database commits one wave while the engine walks the next.
_WAVE = 32
# With the one result that may go over it, a message stays under the 4 MiB that clients accept.
_MESSAGE_BYTES = 1 * MIB


class Batches:
    def __init__(
        self, metrics: Metrics, **handlers: Callable[[Caller, Any], Awaitable[Message]]
    ) -> None:
        """The handlers, by their field in `BatchCall`."""
        self._metrics = metrics
        self._rpcs = {
            field: (field.title().replace("_", ""), handler) for field, handler in handlers.items()
        }

    def whole(self, caller: Caller, request: pb.BatchRequest) -> AsyncIterator[pb.BatchResponse]:
        async def parts() -> AsyncIterator[_Part]:
            (sender := Sender()).set_result(caller)
            yield request.calls, (), sender

        return self._serve(parts(), caller.language, pb.BatchResponse)

    def streamed(
        self, caller: Caller, messages: AsyncIterator[tuple[Sender, pb.BatchStreamRequest]]
    ) -> AsyncIterator[pb.BatchStreamResponse]:
        parts = ((each.calls, each.hang_ups, sender) async for sender, each in messages)
        return self._serve(parts, caller.language, pb.BatchStreamResponse)

    async def _serve(
        self, parts: AsyncIterator[_Part], language: str, new_response: type[Response]
    ) -> AsyncIterator[Response]:
        spawn, gathering = asyncio.get_running_loop().create_task, Gathering[_Result | None]()
        unanswered: dict[int, asyncio.Task[_Result]] = {}

        async def read() -> None:
            past = 0
            async for calls, hang_ups, sender in parts:
                first, past, runs = past, past + len(calls), 0
                requests.in_range("the number of calls", past, _MOST_CALLS)
                requests.in_range("the number of hang_ups", len(hang_ups), _MOST_CALLS)
                for index, call in enumerate(calls, first):
                    task = unanswered[index] = spawn(self._make(sender, index, call, language))
                    gathering.add(task)
                    if call.HasField("run") and not (runs := runs + 1) % _WAVE:
                        await asyncio.sleep(0)
                for index in unanswered.keys() & hang_ups:
                    unanswered.pop(index).cancel()

        gathering.add(reader := spawn(read()))
        try:
            async for finished in gathering:
                response, size = new_response(), 0
                for result in filter(None, finished):
                    if size > _MESSAGE_BYTES:
                        yield response
                        response, size = new_response(), 0
                    unanswered.pop(result["index"], None)
                    size += response.results.add(**result).ByteSize()
                if size:
                    yield response
        finally:
            # As when a single call's caller hangs up: the waiting stops, and the runs go on.
            for task in (reader, *unanswered.values()):
                task.cancel()

    async def _make(self, sender: Sender, index: int, call: pb.BatchCall, language: str) -> _Result:
        began, rpc, code = time.monotonic(), "Batch", "OK"
        try:
            if (field := call.WhichOneof("request")) is None:
                raise requests.missing(f"calls[{index}].request")
            rpc, handler = self._rpcs[field]
            caller = sender.result() if sender.done() else await asyncio.shield(sender)
            if isinstance(caller, Fault):
                raise caller
            authorise(caller, rpc)
            result = {"index": index, field: await handler(caller, getattr(call, field))}
        except Exception as error:
            status = status_of(error, rpc, language)
            result = {"index": index, "error": pb.BatchError.FromString(status.SerializeToString())}
            code = Code.Name(status.code)
        self._metrics.call_ended(rpc, code, time.monotonic() - began)
        return result
