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
from engine_service.api.intake import charge_for
from engine_service.api.shares import Shares
from engine_service.capacity.memory import SMALL_BYTES, Account
from engine_service.capacity.slices import take_slice, take_slow_slice
from engine_service.core.faults import Fault
from engine_service.core.limits import MIB
from engine_service.store.tokens import Caller
from engine_service.telemetry import Metrics
from ripresa.v1 import engine_service_pb2 as pb

Response = TypeVar("Response", pb.BatchResponse, pb.BatchStreamResponse)
# A message of calls, the indexes of earlier calls to stop waiting for, and who sends them.
_Part = tuple[pb.BatchRequest | pb.BatchStreamRequest, Sequence[int], Sender]
# The fields of a `BatchResult`.
_Result = dict[str, Any]

# The RPCs that may go in a batch. The engine does not start unless each has a handler.
_CALL_FIELDS: Any = pb.BatchCall.DESCRIPTOR.oneofs_by_name["request"].fields

_MOST_CALLS = 1_000
# Calls are started this many at a time. So the database commits some while the engine walks the
# next ones, and other callers get a turn in between.
_CALLS_AT_A_TIME = 32
_SECONDS_TO_START_THEM = 0.0025
# With the one result that may go over it, a message stays under the 4 MiB that clients accept.
_MESSAGE_BYTES = 1 * MIB


class Batches:
    def __init__(
        self,
        shares: Shares,
        metrics: Metrics,
        **handlers: Callable[[Caller, Any], Awaitable[Message]],
    ) -> None:
        """The handlers, by their field in `BatchCall`."""
        self._shares, self._metrics = shares, metrics
        self._rpcs = {
            field.name: (field.message_type.name.removesuffix("Request"), handlers[field.name])
            for field in _CALL_FIELDS
        }

    def whole(self, caller: Caller, request: pb.BatchRequest) -> AsyncIterator[pb.BatchResponse]:
        async def parts() -> AsyncIterator[_Part]:
            (sender := Sender()).set_result(caller)
            yield request, (), sender

        return self._serve(parts(), caller, pb.BatchResponse)

    def streamed(
        self, caller: Caller, messages: AsyncIterator[tuple[Sender, pb.BatchStreamRequest]]
    ) -> AsyncIterator[pb.BatchStreamResponse]:
        async def parts() -> AsyncIterator[_Part]:
            async for sender, message in messages:
                yield message, message.hang_ups, sender
                del message  # Free it now, as the next may be days away.

        return self._serve(parts(), caller, pb.BatchStreamResponse)

    async def _serve(
        self, parts: AsyncIterator[_Part], caller: Caller, new_response: type[Response]
    ) -> AsyncIterator[Response]:
        spawn, gathering = asyncio.get_running_loop().create_task, Gathering[_Result | None]()
        unanswered: dict[int, asyncio.Task[_Result]] = {}
        # By index. A call's memory is counted until its result has been sent.
        accounts: dict[int, Account] = {}

        def hang_up(index: int) -> None:
            unanswered.pop(index).cancel()
            close_account(index)

        def close_account(index: int) -> None:
            if account := accounts.pop(index, None):
                self._shares.close_account(account)

        async def begin(
            message: pb.BatchRequest | pb.BatchStreamRequest, first: int, sender: Sender
        ) -> None:
            rpcs = [rpc for rpc, _ in self._rpcs.values()]
            is_large = message.ByteSize() > SMALL_BYTES
            for index, call in enumerate(message.calls, first):
                if index > first and not (index - first) % _CALLS_AT_A_TIME:
                    if self._shares.has_many_open(caller, *rpcs):
                        await take_slow_slice(_SECONDS_TO_START_THEM)
                    else:
                        await asyncio.sleep(0)
                        await take_slice(_SECONDS_TO_START_THEM / 3)
                # A copy, or one call that waits would keep the whole message in memory.
                given = call.SerializeToString() if is_large else call
                unanswered[index] = spawn(
                    self._make_call(sender, index, given, caller.language, accounts)
                )
                gathering.add(unanswered[index])

        async def read() -> None:
            count = 0
            async for message, hang_ups, sender in parts:
                first, count = count, count + len(message.calls)
                requests.in_range("the number of calls", count, _MOST_CALLS)
                requests.in_range("the number of hang_ups", len(hang_ups), _MOST_CALLS)
                await begin(message, first, sender)
                for index in unanswered.keys() & hang_ups:
                    hang_up(index)
                del message, hang_ups

        gathering.add(reader := spawn(read()))
        try:
            async for finished in gathering:
                response, size, result = new_response(), 0, None
                for result in filter(None, finished):
                    if size > _MESSAGE_BYTES:
                        yield response
                        response, size = new_response(), 0
                    size += response.results.add(**result).ByteSize()
                if size:
                    yield response
                for result in filter(None, finished):
                    unanswered.pop(result["index"], None)
                    close_account(result["index"])
                del finished, response, result
        finally:
            # As when a single call's caller hangs up: the waiting stops, and the runs go on.
            reader.cancel()
            for index in list(unanswered):
                hang_up(index)

    async def _make_call(
        self,
        sender: Sender,
        index: int,
        given: pb.BatchCall | bytes,
        language: str,
        accounts: dict[int, Account],
    ) -> _Result:
        began, rpc, code = time.monotonic(), "Batch", "OK"
        try:
            call = pb.BatchCall.FromString(given) if isinstance(given, bytes) else given
            if (field := call.WhichOneof("request")) is None:
                raise requests.missing(f"calls[{index}].request")
            rpc, handler = self._rpcs[field]
            caller = sender.result() if sender.done() else await asyncio.shield(sender)
            if isinstance(caller, Fault):
                raise caller
            authorise(caller, rpc)
            account = accounts[index] = self._shares.open_account(caller, rpc)
            if isinstance(given, bytes):
                await charge_for(given, account)
            result = {"index": index, field: await handler(caller, getattr(call, field))}
        except Exception as error:
            status = status_of(error, rpc, language)
            result = {"index": index, "error": pb.BatchError.FromString(status.SerializeToString())}
            code = Code.Name(status.code)
        self._metrics.call_ended(rpc, code, time.monotonic() - began)
        return result
