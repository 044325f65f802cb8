"""The client for asyncio."""

import asyncio
import copy
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self, TypeVar

import grpc
import tenacity

from ripresa.batcher import Batcher
from ripresa.bulk import Batch, Bulk, Result
from ripresa.errors import Error, Timeout, Unavailable, client_closed, from_rpc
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
        self._closed.set()
        await self._channel.close(grace=0.1)
        await self._batcher.wait_closed()

    def as_caller(
        self, token: str, *, act_for: str | None = None, language: str | None = None
    ) -> Self:
        """A client for someone else, on this one's connection. Closing either closes both."""
        other = copy.copy(self)
        other._channel, other._batcher = self._channel, Batcher(other._send, other._batch_stream)
        other._closed = self._closed
        other._metadata = metadata_for(token, act_for, language)
        return other

    @cached_property
    def _channel(self) -> grpc.aio.Channel:
        if self._credentials:
            return grpc.aio.secure_channel(self.address, self._credentials, CHANNEL_OPTIONS)
        return grpc.aio.insecure_channel(self.address, CHANNEL_OPTIONS)

    @cached_property
    def _closed(self) -> asyncio.Event:
        return asyncio.Event()

    @cached_property
    def _batcher(self) -> Batcher:
        return Batcher(self._send, self._batch_stream)

    async def _one(self, plan: Plan[T]) -> T:
        call = self._call_with_retries(with_request_id(plan.request))
        if plan.timeout is None:
            return plan.read(await call)
        try:
            # Not `wait_for`: in Python 3.11 it loses a cancel that comes together with the answer.
            async with asyncio.timeout(plan.timeout):
                return plan.read(await call)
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
        with self._translating_errors():
            call: Any = self._channel.unary_unary(rpc.path, None, rpc.response_type.FromString)
            return await call(serialized(request), metadata=self._metadata)

    def _stream(self, request: Any) -> AsyncIterator[Any]:
        rpc = rpc_for(request.DESCRIPTOR)
        with self._translating_errors():
            method: Any = self._channel.unary_stream(rpc.path, None, rpc.response_type.FromString)
            return self._replies(method(serialized(request), metadata=self._metadata))

    async def _batch_stream(
        self, messages: AsyncIterator[BatchStreamRequest]
    ) -> AsyncIterator[Any]:
        rpc = rpc_for(BatchStreamRequest.DESCRIPTOR)
        with self._translating_errors():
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
            with self._translating_errors():
                async for message in call:
                    yield message
        finally:
            call.cancel()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise from_rpc(error, self.address) from None
        except (asyncio.CancelledError, grpc.aio.UsageError):
            # A closing channel raises `CancelledError` in tasks that nobody has cancelled.
            task = asyncio.current_task()
            if self._closed.is_set() and task and not task.cancelling():
                raise client_closed() from None
            raise
