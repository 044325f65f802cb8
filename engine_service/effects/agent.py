"""Makes one attempt at an `action` node's command."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Self, TypeAlias

import grpc
from google.protobuf.message import DecodeError
from grpc import ChannelConnectivity, StatusCode
from yarl import URL

from engine_service.capacity.memory import (
    SMALL_BYTES,
    footprint,
    make_room,
    make_room_in_time,
    release,
)
from engine_service.capacity.slices import compute
from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.needs import AgentRequest, Effect, Reply
from engine_service.core.outcomes import bad_code, spoiled, unanswered, unsent
from engine_service.core.times import put_time
from engine_service.core.values import Json, read_payload
from engine_service.effects.addresses import Network, resolve
from engine_service.effects.credentials import Credentials
from engine_service.tasks import Tasks
from ripresa.text import clip, write_duration
from ripresa.v1.agent_service_pb2 import ExecuteRequest, ExecuteResponse
from ripresa.v1.reason_pb2 import Reason

_EXECUTE = "/ripresa.v1.AgentService/Execute"
_MOST_CHANNELS = 256
_OPTIONS = [
    # Whether to try again is the flow's to say.
    ("grpc.enable_retries", 0),
    # A proxy would connect to addresses that the guard never saw.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    # With room for the message around it. gRPC refuses a larger one by its header.
    ("grpc.max_receive_message_length", limits.PAYLOAD_BYTES + 4 * limits.KIB),
    # Keeps the window small, so that a result that has not been read stays with its agent.
    ("grpc.http2.bdp_probe", 0),
]

_Call: TypeAlias = "grpc.aio.UnaryStreamCall[Any, bytes]"


class AgentClient:
    def __init__(self, allowed: Sequence[Network]) -> None:
        self._allowed = allowed
        self._channels: OrderedDict[URL, grpc.aio.Channel] = OrderedDict()
        self._closing = Tasks()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(channel.close() for channel in self._channels.values()))

    async def send(
        self, effect: Effect, request: AgentRequest, origin: URL, credentials: Credentials
    ) -> Reply | Fault:
        what, seconds = f"{request.command} on {request.server}", effect.timeout.total_seconds()
        command = ExecuteRequest(
            command=request.command,
            arguments_json=request.arguments.decode(),
            idempotency_key=effect.idempotency_key,
        )
        put_time(command.deadline_time, datetime.now(UTC) + effect.timeout)
        give_up = asyncio.get_running_loop().time() + seconds
        try:
            async with asyncio.timeout_at(give_up):
                channel = await self._connect(origin)
        except (OSError, UnicodeError):
            return unsent(Reason.REASON_CONNECTION_FAILED, f"{what} could not connect")
        # On the wire this is the same as a unary call, but its reply is read only when asked for.
        call: _Call = channel.unary_stream(_EXECUTE, bytes, bytes)(
            command.SerializeToString(),
            timeout=give_up - asyncio.get_running_loop().time(),
            metadata=tuple((effect.trace_headers | credentials.headers).items()),
        )
        try:
            reply = await _receive(call)
        except grpc.aio.AioRpcError as error:
            return _fault(effect, what, error.code(), credentials.redact(error.details() or ""))
        finally:
            call.cancel()
        try:
            result = await compute(_read_result, reply, credentials)
        except Fault as fault:
            return spoiled(fault.reason, fault.message, {}, final=True)
        facts = {"server": request.server, "command": request.command}
        return Reply(result, facts)

    async def _connect(self, origin: URL) -> grpc.aio.Channel:
        """A channel that is ready. Until then, nothing can have been sent."""
        channel = self._channels.get(origin)
        if channel is None or channel.get_state() not in (
            ChannelConnectivity.READY,
            ChannelConnectivity.CONNECTING,
        ):
            # Open a new channel: the name may point elsewhere by now, and the old channel would
            # still be waiting to reconnect.
            target = await self._resolve(origin)
            if (current := self._channels.get(origin)) is channel or current is None:
                channel = self._open(origin, target)
            else:
                channel = current  # Another call has opened one meanwhile.
        self._channels.move_to_end(origin)
        while (state := channel.get_state(try_to_connect=True)) != ChannelConnectivity.READY:
            if state in (ChannelConnectivity.TRANSIENT_FAILURE, ChannelConnectivity.SHUTDOWN):
                raise ConnectionError
            await channel.wait_for_state_change(state)
        return channel

    async def _resolve(self, origin: URL) -> str:
        """Gives gRPC the permitted addresses and not the name, which it might resolve otherwise."""
        found = await resolve(self._allowed, origin.raw_host or "", origin.port)
        hosts = [str(each[4][0]) for each in found]
        if four := [f"{host}:{origin.port}" for host in hosts if ":" not in host]:
            return "ipv4:" + ",".join(four)
        return "ipv6:" + ",".join(f"[{host}]:{origin.port}" for host in hosts)

    def _open(self, origin: URL, target: str) -> grpc.aio.Channel:
        if origin in self._channels:
            self._retire(origin)
        elif len(self._channels) >= _MOST_CHANNELS:
            self._retire(next(iter(self._channels)))
        options = [*_OPTIONS, ("grpc.default_authority", origin.raw_authority)]
        if origin.scheme == "grpcs":
            channel = grpc.aio.secure_channel(target, grpc.ssl_channel_credentials(), options)
        else:
            channel = grpc.aio.insecure_channel(target, options)
        channel.get_state(try_to_connect=True)
        self._channels[origin] = channel
        return channel

    def _retire(self, origin: URL) -> None:
        """Closes a channel once the calls that are still on it have ended."""
        grace = limits.EFFECT_TIMEOUT.total_seconds()
        self._closing.spawn(self._channels.pop(origin).close(grace))


async def _receive(call: _Call) -> bytes | None:
    """`None` unless the agent sent just one message."""
    await call.initial_metadata()
    # gRPC's deadline cannot be made to stand still, and a reply tells its size only as it is read.
    await make_room_in_time(2 * limits.PAYLOAD_BYTES, call.time_remaining() or 0)
    reply = await call.read()
    if not isinstance(reply, bytes) or await call.read() is not grpc.aio.EOF:
        return None
    release(2 * max(limits.PAYLOAD_BYTES - len(reply), 0))
    if len(reply) > SMALL_BYTES:
        await make_room(footprint(reply))
    return reply


def _read_result(reply: bytes | None, credentials: Credentials) -> Json:
    response = None
    with contextlib.suppress(DecodeError):
        response = None if reply is None else ExecuteResponse.FromString(reply)
    if response is None:
        raise Fault(Reason.REASON_PAYLOAD_INVALID, "the agent's reply is no ExecuteResponse")
    result = read_payload("the agent's result", response.result_json.encode() or b"{}")
    return credentials.redact(result)


def _fault(effect: Effect, what: str, code: StatusCode, details: str) -> Fault:
    # gRPC gives its own errors the same codes as an agent's. Only their words tell them apart.
    if code == StatusCode.DEADLINE_EXCEEDED:
        return bad_code(code.name, f"{what} got no answer within {write_duration(effect.timeout)}")
    if code == StatusCode.RESOURCE_EXHAUSTED and "CLIENT: Received message larger" in details:
        message = "the agent's result is over the limit of 1 MiB"
        return spoiled(Reason.REASON_PAYLOAD_TOO_LARGE, message, {}, final=True)
    if "Stream removed" in details or "RST_STREAM" in details:
        message = f"{what} broke off: {clip(details, 1_000)}"
        return unanswered(Reason.REASON_CONNECTION_FAILED, message)
    return bad_code(code.name, f"{what} answered {code.name}: {clip(details, 1_000)}")
