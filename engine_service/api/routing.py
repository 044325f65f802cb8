"""The one way in: every RPC is authenticated, authorised and has its errors reported here."""

import asyncio
import contextlib
import re
import time
import traceback
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from grpc_status import rpc_status
from msgspec import Struct

from engine_service.api.access import (
    CACHE_SECONDS,
    STRANGER,
    Authenticator,
    Sender,
    authorise,
    language_of,
    needs_token,
)
from engine_service.api.errors import status_of, translate
from engine_service.api.intake import Context, Intake, charge_for
from engine_service.api.listening import Routes
from engine_service.api.shares import Shares
from engine_service.capacity.memory import SMALL_BYTES, Account
from engine_service.capacity.slices import note_arrival
from engine_service.core.faults import Fault
from engine_service.store.database import Unavailable
from engine_service.store.tokens import Caller
from engine_service.tasks import Tasks
from engine_service.telemetry import Metrics
from ripresa.v1.reason_pb2 import Reason

# How long to let a client finish sending its first message before its stream is refused.
_SENDING_SECONDS = 0.1


class _Call(Struct):
    context: Context
    caller: Caller
    account: Account
    began: float


class Router(NamedTuple):
    authenticator: Authenticator
    intake: Intake
    shares: Shares
    metrics: Metrics

    def route(self, service: ServiceDescriptor, handlers: object) -> Routes:
        """Serves each RPC, `GetRun` say, with the method `handlers.get_run(caller, request)`."""
        routes: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {}
        for method in service.methods:
            handler = getattr(handlers, re.sub(r"\B([A-Z])", r"_\1", method.name).lower())
            rpc = _Rpc(self, method, handler)
            # Every request is declared as a stream. Otherwise gRPC would read it into memory before
            # its token could be checked.
            if method.client_streaming:
                routes[method.name] = grpc.stream_stream_rpc_method_handler(rpc.bidirectional)
            elif method.server_streaming:
                routes[method.name] = grpc.stream_stream_rpc_method_handler(rpc.stream)
            else:
                routes[method.name] = grpc.stream_unary_rpc_method_handler(rpc.unary)
        return {service.full_name: routes}


class _Rpc:
    def __init__(
        self, router: Router, method: MethodDescriptor, handler: Callable[[Caller, Any], Any]
    ) -> None:
        self._name, self._is_bidirectional = method.name, method.client_streaming
        self._request_type = message_factory.GetMessageClass(method.input_type)
        self._handler = handler
        self._needs_token = needs_token(method.name)
        self._authenticator, self._intake = router.authenticator, router.intake
        self._shares, self._metrics = router.shares, router.metrics
        self._token_checks = Tasks()

    async def unary(self, _: object, context: Context) -> Any:
        return await self._serve(self._unary, context)

    async def stream(self, _: object, context: Context) -> None:
        await self._serve(self._stream, context)

    async def bidirectional(self, _: object, context: Context) -> None:
        await self._serve(self._bidirectional, context)

    async def _serve(self, answer: Callable[[_Call], Awaitable[Any]], context: Context) -> Any:
        note_arrival()
        began, caller = time.monotonic(), None
        try:
            caller = await self._authorised_caller(context)
            account = await self._shares.begin_call(caller, self._name)
            reply = await answer(_Call(context, caller, account, began))
        except grpc.aio.BaseError:
            raise  # The caller has gone.
        except Exception as error:
            language = language_of(_headers(context))
            status = rpc_status.to_status(status_of(error, self._name, language))
            # Free the request now. The traceback's frames refer to it, and an exception is often in
            # a reference cycle that outlasts the call.
            traceback.clear_frames(error.__traceback__)
        else:
            self._metrics.call_ended(self._name, "OK", time.monotonic() - began)
            return reply
        self._metrics.call_ended(self._name, status.code.name, time.monotonic() - began)
        if caller and status.code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            await self._shares.delay_refusal(caller)
        if self._is_bidirectional:
            # gRPC's Python client mistakes a refusal for a fault while it is sending.
            await asyncio.sleep(began + _SENDING_SECONDS - time.monotonic())
        return await context.abort(status.code, status.details, status.trailing_metadata)

    async def _unary(self, call: _Call) -> bytes:
        handler = partial(self._handler, call.caller, await self._request(call))
        reply = await self._serialize_reply(
            await self._shares.handle(self._name, call.account, handler), call
        )
        # From here on the call holds only two copies of the reply: ours and gRPC's.
        call.account.settle(2 * len(reply) if len(reply) > SMALL_BYTES else 0)
        return reply

    async def _stream(self, call: _Call) -> None:
        await self._send(self._handler(call.caller, await self._request(call)), call)

    async def _bidirectional(self, call: _Call) -> None:
        """Checks the token again for each message, as its rights may have changed."""
        context, account = call.context, call.account

        async def sender() -> Caller | Fault:
            try:
                return await self._authorised_caller(context)
            except Fault as fault:
                return fault

        async def requests() -> AsyncIterator[tuple[Sender, Message]]:
            with self._intake.streams.enter(account.organisation_id):
                while (data := await charge_for(await context.read(), account)) is not grpc.aio.EOF:
                    # Not awaited here, or in an outage each request would queue behind the last.
                    yield self._token_checks.spawn(sender()), self._parse(data)
                    # The message's calls have their own accounts by now. Free its memory, as the
                    # next message may be days away.
                    del data
                    account.settle(0)

        await self._send(self._handler(call.caller, requests()), call)

    async def _send(self, responses: AsyncGenerator[Message], call: _Call) -> None:
        async with contextlib.aclosing(responses):
            async for response in responses:
                await call.context.write(await self._serialize_reply(response, call))
                del response  # Free it now, as the next may be days away.

    async def _authorised_caller(self, context: Context) -> Caller:
        if not self._needs_token:
            return STRANGER
        caller = await self._authenticator.caller(_headers(context))
        authorise(caller, self._name)
        return caller

    async def _request(self, call: _Call) -> Message:
        return self._parse(await self._intake.request(call.context, call.caller, call.account))

    def _parse(self, data: Any) -> Message:
        with contextlib.suppress(DecodeError):
            if data is not grpc.aio.EOF:
                return self._request_type.FromString(data)
        raise Fault(
            Reason.REASON_PAYLOAD_INVALID,
            f"cannot read the {self._name}Request: it is damaged, holds broken Unicode, "
            "or nests a Struct more than about 30 deep (JSON as text may nest 64 deep)",
        )

    async def _serialize_reply(self, response: Message, call: _Call) -> bytes:
        if time.monotonic() - call.began > CACHE_SECONDS:
            # A call that has waited long may have outlived its token.
            with contextlib.suppress(Unavailable):
                await self._authorised_caller(call.context)
        if call.caller.language != "en":
            translate(response, call.caller.language)
        return response.SerializeToString()


def _headers(context: Context) -> dict[str, Any]:
    return dict(context.invocation_metadata() or ())
