"""The one way in: every RPC is authenticated, authorised and has its errors reported here."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, NoReturn

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from grpc_status import rpc_status

from engine_service.api.access import CACHE_SECONDS, Authenticator, Sender, authorise, language_of
from engine_service.api.errors import status_of, translate
from engine_service.api.intake import Context, Intake
from engine_service.api.shares import Shares, count_request
from engine_service.capacity.memory import SMALL_BYTES, Account
from engine_service.core.faults import Fault
from engine_service.store.database import Unavailable
from engine_service.store.tokens import Caller
from engine_service.tasks import Tasks
from engine_service.telemetry import Metrics
from ripresa.v1.reason_pb2 import Reason

_Respond = Callable[[Caller, Account], Awaitable[AsyncGenerator[Message]]]
# For a refused stream's first message to leave its sender.
_SENDING_SECONDS = 0.1


class Router:
    def __init__(
        self, authenticator: Authenticator, intake: Intake, shares: Shares, metrics: Metrics
    ) -> None:
        self.authenticator = authenticator
        self.intake = intake
        self.shares = shares
        self.metrics = metrics

    def route(self, service: ServiceDescriptor, handlers: object) -> grpc.GenericRpcHandler:
        """Serves each RPC, `GetRun` say, with the method `handlers.get_run(caller, request)`."""
        routes: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {}
        for method in service.methods:
            handler = getattr(handlers, re.sub(r"\B([A-Z])", r"_\1", method.name).lower())
            rpc = _Rpc(self, method, handler)
            # To gRPC every request is a stream, or it would be read before its token is checked.
            if method.client_streaming:
                routes[method.name] = grpc.stream_stream_rpc_method_handler(rpc.exchange)
            elif method.server_streaming:
                routes[method.name] = grpc.stream_stream_rpc_method_handler(rpc.stream)
            else:
                routes[method.name] = grpc.stream_unary_rpc_method_handler(rpc.unary)
        return grpc.method_handlers_generic_handler(service.full_name, routes)


class _Rpc:
    def __init__(
        self, router: Router, method: MethodDescriptor, handler: Callable[[Caller, Any], Any]
    ) -> None:
        self._name = method.name
        self._request_type = message_factory.GetMessageClass(method.input_type)
        self._handler = handler
        self._authenticator, self._intake = router.authenticator, router.intake
        self._shares, self._metrics = router.shares, router.metrics
        self._admissions = Tasks()

    async def unary(self, _: object, context: Context) -> bytes:
        began = time.monotonic()
        try:
            caller = await self._admit(context)
            account = self._open_account(caller, context)
            request = await self._parse(await self._intake.request(context, caller), account)
            handler = partial(self._handler, caller, request)
            response = await self._shares.handle(self._name, account, handler)
            reply = await self._release(response, caller, began, context)
            # Ours and gRPC's copies of it are all that is left.
            account.settle(2 * len(reply) if len(reply) > SMALL_BYTES else 0)
        except Exception as error:
            await self._abort(error, began, context)
        self._metrics.call_ended(self._name, "OK", time.monotonic() - began)
        return reply

    async def stream(self, _: object, context: Context) -> None:
        async def respond(caller: Caller, account: Account) -> Any:
            data = await self._intake.request(context, caller)
            return self._handler(caller, await self._parse(data, account))

        await self._answer(respond, context)

    async def exchange(self, _: object, context: Context) -> None:
        """Its handler gets each request with its sender, whose rights may have changed."""

        async def sender() -> Caller | Fault:
            try:
                return await self._admit(context)
            except Fault as fault:
                return fault

        async def requests(caller: Caller, account: Account) -> AsyncIterator[tuple[Sender, Any]]:
            while (data := await self._intake.read(context, caller.scope)) is not grpc.aio.EOF:
                request = await self._parse(data, account)
                # Not awaited here, or in an outage each request would queue behind the last.
                yield self._admissions.spawn(sender()), request
                # Its calls have accounts of their own by now, and the next may be days away.
                del data, request
                account.settle(0)

        async def respond(caller: Caller, account: Account) -> Any:
            return self._handler(caller, requests(caller, account))

        await self._answer(respond, context, refuse_after=_SENDING_SECONDS)

    async def _answer(self, respond: _Respond, context: Context, refuse_after: float = 0) -> None:
        began, responses = time.monotonic(), None
        try:
            caller = await self._admit(context)
            responses = await respond(caller, self._open_account(caller, context))
            async with contextlib.aclosing(responses):
                async for response in responses:
                    await context.write(await self._release(response, caller, began, context))
                    del response  # The next may be days away.
        except grpc.aio.BaseError:
            raise  # The caller has gone.
        except Exception as error:
            if responses is None:
                # gRPC's Python client mistakes a refusal for a fault while it is sending.
                await asyncio.sleep(refuse_after)
            await self._abort(error, began, context)
        self._metrics.call_ended(self._name, "OK", time.monotonic() - began)

    async def _admit(self, context: Context) -> Caller:
        caller = await self._authenticator.caller(_headers(context))
        authorise(caller, self._name)
        return caller

    def _open_account(self, caller: Caller, context: Context) -> Account:
        account = self._shares.open_account(caller, self._name)
        account.make_current()
        # Not before the reply has left: a caller may be slow to read it.
        context.add_done_callback(lambda _: account.close())  # type: ignore[arg-type]
        return account

    async def _parse(self, data: Any, account: Account) -> Message:
        try:
            if data is grpc.aio.EOF:
                raise DecodeError
            if len(data) > SMALL_BYTES:
                await count_request(account, data)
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
