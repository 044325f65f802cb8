"""The one way in: every RPC is authenticated, authorised and has its errors reported here."""

import contextlib
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any, NoReturn

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from grpc_status import rpc_status

from engine_service.api.access import CACHE_SECONDS, Authenticator, Sender, authorise, language_of
from engine_service.api.errors import status_of, translate
from engine_service.core.faults import Fault
from engine_service.store.database import Unavailable
from engine_service.store.tokens import Caller
from engine_service.tasks import Tasks
from engine_service.telemetry import Metrics
from ripresa.v1.reason_pb2 import Reason

Context = grpc.aio.ServicerContext[bytes, bytes]


def route(
    service: ServiceDescriptor, handlers: object, authenticator: Authenticator, metrics: Metrics
) -> grpc.GenericRpcHandler:
    """Serves each RPC, `GetRun` say, with the method `handlers.get_run(caller, request)`."""
    routes: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {}
    for method in service.methods:
        handler = getattr(handlers, re.sub(r"\B([A-Z])", r"_\1", method.name).lower())
        rpc = _Rpc(method, handler, authenticator, metrics)
        if method.client_streaming:
            routes[method.name] = grpc.stream_stream_rpc_method_handler(rpc.exchange)
        elif method.server_streaming:
            routes[method.name] = grpc.unary_stream_rpc_method_handler(rpc.stream)
        else:
            routes[method.name] = grpc.unary_unary_rpc_method_handler(rpc.unary)
    return grpc.method_handlers_generic_handler(service.full_name, routes)


class _Rpc:
    def __init__(
        self,
        method: MethodDescriptor,
        handler: Callable[[Caller, Any], Any],
        authenticator: Authenticator,
        metrics: Metrics,
    ) -> None:
        self._name = method.name
        self._request_type = message_factory.GetMessageClass(method.input_type)
        self._handler = handler
        self._metrics = metrics
        self._authenticator = authenticator
        self._admissions = Tasks()

    async def unary(self, data: bytes, context: Context) -> bytes:
        began = time.monotonic()
        try:
            caller = await self._admit(context)
            response = await self._handler(caller, self._read(data))
            reply = await self._release(response, caller, began, context)
        except Exception as error:
            await self._abort(error, began, context)
        self._metrics.call_ended(self._name, "OK", time.monotonic() - began)
        return reply

    async def stream(self, data: bytes, context: Context) -> None:
        await self._answer(lambda caller: self._handler(caller, self._read(data)), context)

    async def exchange(self, _: object, context: Context) -> None:
        """Its handler gets each request with its sender, whose rights may have changed."""
        # Before any refusal, which gRPC's Python client mistakes for a fault while it is sending.
        first: Any = await context.read()

        async def sender() -> Caller | Fault:
            try:
                return await self._admit(context)
            except Fault as fault:
                return fault

        async def requests() -> AsyncIterator[tuple[Sender, Message]]:
            data = first
            while data is not grpc.aio.EOF:
                # Not awaited here, or in an outage each request would queue behind the last.
                yield self._admissions.spawn(sender()), self._read(data)
                data = await context.read()

        await self._answer(lambda caller: self._handler(caller, requests()), context)

    async def _answer(
        self, respond: Callable[[Caller], AsyncGenerator[Message]], context: Context
    ) -> None:
        began = time.monotonic()
        try:
            caller = await self._admit(context)
            async with contextlib.aclosing(respond(caller)) as responses:
                async for response in responses:
                    await context.write(await self._release(response, caller, began, context))
        except grpc.aio.BaseError:
            raise  # The caller has gone.
        except Exception as error:
            await self._abort(error, began, context)
        self._metrics.call_ended(self._name, "OK", time.monotonic() - began)

    async def _admit(self, context: Context) -> Caller:
        caller = await self._authenticator.caller(_headers(context))
        authorise(caller, self._name)
        return caller

    def _read(self, data: bytes) -> Message:
        try:
            return self._request_type.FromString(data)
        except DecodeError:
            raise Fault(
                Reason.REASON_PAYLOAD_INVALID,
                f"cannot read the {self._name}Request: it is damaged, holds broken Unicode, "
                "or nests a Struct more than about 30 deep (JSON as text may nest 64 deep)",
            ) from None

    async def _release(
        self, response: Message, caller: Caller, began: float, context: Context
    ) -> bytes:
        if time.monotonic() - began > CACHE_SECONDS:
            # A call that has waited long may have outlived its token.
            with contextlib.suppress(Unavailable):
                await self._admit(context)
        if caller.language != "en":
            translate(response, caller.language)
        return response.SerializeToString()

    async def _abort(self, error: Exception, began: float, context: Context) -> NoReturn:
        status = rpc_status.to_status(status_of(error, self._name, language_of(_headers(context))))
        self._metrics.call_ended(self._name, status.code.name, time.monotonic() - began)
        await context.abort(status.code, status.details, status.trailing_metadata)


def _headers(context: Context) -> dict[str, Any]:
    return dict(context.invocation_metadata() or ())
