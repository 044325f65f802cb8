"""The client for asyncio."""

import asyncio
import copy
from collections.abc import AsyncIterable, AsyncIterator
from functools import cached_property
from typing import Any, Self, TypeVar

import grpc
import tenacity

from ripresa.batcher import Batcher
from ripresa.bulk import Batch, Bulk, Result
from ripresa.errors import Error, Timeout, Unavailable, from_rpc
from ripresa.methods import Asynchronous, Plan
from ripresa.operations import Operations
from ripresa.transport import (
    CHANNEL_OPTIONS,
    Endpoint,
    items_of,
    metadata_for,
    rpc_for,
    serialized,
    with_request_id,
)
from ripresa.v1.engine_service_pb2 import BatchStreamRequest

T = TypeVar("T")


class AsyncClient(Endpoint, Operations, Asynchronous):
    """Sends together all the calls of one turn of the loop that `Batch` takes."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close(grace=0.1)
        await self._batcher.wait_closed()

    def as_caller(
        self, token: str, *, act_for: str | None = None, language: str | None = None
    ) -> Self:
        """A client for someone else, on this one's connection. Closing either closes both."""
        other = copy.copy(self)
        other._channel, other._batcher = self._channel, Batcher(other._send, other._batch_stream)
        other._metadata = metadata_for(token, act_for, language)
        return other

    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        if self._credentials:
            return grpc.aio.secure_channel(self.address, self._credentials, CHANNEL_OPTIONS)
        return grpc.aio.insecure_channel(self.address, CHANNEL_OPTIONS)

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self._send, self._batch_stream)

    async def _one(self, plan: Plan[T]) -> T:
        call = self._call_with_retries(with_request_id(plan.request))
        try:
            return plan.read(
                await (call if plan.timeout is None else asyncio.wait_for(call, plan.timeout))
            )
        except TimeoutError:
            raise Timeout(f"no answer within {plan.timeout} s") from None

    async def _many(self, plan: Plan[T]) -> AsyncIterator[T]:
        request: Any = plan.request
        if not hasattr(request, "page_token"):
            async for message in self._stream(request):
                yield plan.read(message)
            return
        while True:
            page = await self._call_with_retries(request)
            for item in items_of(page):
                yield plan.read(item)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    async def _all(self, bulk: Bulk) -> list[Result]:
        runs = bulk.runs
        listed = [run async for run in runs] if isinstance(runs, AsyncIterable) else runs
        for pause, batch in bulk.batches(listed):
            await asyncio.sleep(pause)
            await tenacity.AsyncRetrying(**self._retry_policy())(self._send_batch, batch)
        return bulk.results

    async def _send_batch(self, batch: Batch) -> None:
        async for response in self._stream(batch.request()):
            batch.take(response)
        batch.finish()

    async def _call_with_retries(self, request: Any) -> Any:
        try:
            return await self._batcher.submit(request)
        except Unavailable:
            if not rpc_for(request.DESCRIPTOR).is_repeatable:
                raise
        return await tenacity.AsyncRetrying(**self._retry_policy())(self._batcher.submit, request)

    async def _send(self, request: Any) -> Any:
        rpc = rpc_for(request.DESCRIPTOR)
        call: Any = self._channel.unary_unary(rpc.path, None, rpc.response_type.FromString)
        try:
            return await call(serialized(request), metadata=self._metadata)
        except grpc.RpcError as error:
            raise from_rpc(error, self.address) from None

    def _stream(self, request: Any) -> AsyncIterator[Any]:
        rpc = rpc_for(request.DESCRIPTOR)
        method: Any = self._channel.unary_stream(rpc.path, None, rpc.response_type.FromString)
        return self._replies(method(serialized(request), metadata=self._metadata))

    async def _batch_stream(
        self, messages: AsyncIterator[BatchStreamRequest]
    ) -> AsyncIterator[Any]:
        rpc = rpc_for(BatchStreamRequest.DESCRIPTOR)
        method: Any = self._channel.stream_stream(
            rpc.path, BatchStreamRequest.SerializeToString, rpc.response_type.FromString
        )
        call = method(messages, metadata=self._metadata)
        try:
            async for message in self._replies(call):
                yield message
        except Error as error:
            # When a stream ends during a write, grpcio reports INTERNAL and not the cause.
            # Ignore it: the unanswered calls are then sent one by one, and get the real error.
            if error.reason or await call.code() != grpc.StatusCode.INTERNAL:
                raise

    async def _replies(self, call: Any) -> AsyncIterator[Any]:
        try:
            async for message in call:
                yield message
        except grpc.RpcError as error:
            raise from_rpc(error, self.address) from None
        finally:
            call.cancel()
