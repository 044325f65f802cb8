"""The client that blocks."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self, TypeVar

import grpc
import tenacity

from ripresa.bulk import Batch, Bulk, Result
from ripresa.errors import Unavailable, client_closed, from_rpc
from ripresa.methods import Blocking, Plan
from ripresa.operations import Operations
from ripresa.transport import (
    CHANNEL_OPTIONS,
    Endpoint,
    items_of,
    rpc_for,
    serialized,
    with_request_id,
)

T = TypeVar("T")

# gRPC's clock overflows in the year 2262, and takes a later deadline for one that has passed.
_LONGEST_TIMEOUT_SECONDS = 1e9


class Client(Endpoint, Operations, Blocking):
    """Safe to share among threads."""

    _is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        self._channel.close()

    @cached_property
    def _channel(self) -> grpc.Channel:
        if self._credentials:
            return grpc.secure_channel(self.address, self._credentials, CHANNEL_OPTIONS)
        return grpc.insecure_channel(self.address, CHANNEL_OPTIONS)

    def _one(self, plan: Plan[T]) -> T:
        return plan.read(self._call_with_retries(with_request_id(plan.request), plan.timeout))

    def _many(self, plan: Plan[T]) -> Iterator[T]:
        request: Any = plan.request
        if not hasattr(request, "page_token"):
            yield from map(plan.read, self._stream(request))
            return
        while True:
            page = self._call_with_retries(request, None)
            yield from map(plan.read, items_of(page))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def _all(self, bulk: Bulk) -> list[Result]:
        assert isinstance(bulk.runs, Iterable)
        for pause, batch in bulk.batches(bulk.runs):
            time.sleep(pause)
            tenacity.Retrying(**self._retry_policy())(self._send_batch, batch)
        return bulk.results

    def _send_batch(self, batch: Batch) -> None:
        for response in self._stream(batch.request()):
            batch.take(response)
        batch.finish()

    def _call_with_retries(self, request: Any, timeout: float | None) -> Any:
        deadline = None
        if timeout is not None:
            deadline = time.monotonic() + min(timeout, _LONGEST_TIMEOUT_SECONDS)
        try:
            return self._send(request, deadline)
        except Unavailable:
            if not rpc_for(request.DESCRIPTOR).is_repeatable:
                raise
        return tenacity.Retrying(**self._retry_policy())(self._send, request, deadline)

    def _send(self, request: Any, deadline: float | None) -> Any:
        timeout = None if deadline is None else deadline - time.monotonic()
        rpc = rpc_for(request.DESCRIPTOR)
        with self._translating_errors():
            call: Any = self._channel.unary_unary(rpc.path, None, rpc.response_type.FromString)
            return call(serialized(request), timeout, self._metadata)

    def _stream(self, request: Any) -> Iterator[Any]:
        rpc = rpc_for(request.DESCRIPTOR)
        with self._translating_errors():
            call: Any = self._channel.unary_stream(rpc.path, None, rpc.response_type.FromString)
            yield from call(serialized(request), None, self._metadata)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (grpc.RpcError, ValueError) as error:
            if self._is_closed:
                raise client_closed() from None
            if isinstance(error, grpc.RpcError):
                raise from_rpc(error, self.address) from None
            raise
