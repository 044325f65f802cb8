"""Health and reflection.

They need no token, so anyone can send them huge requests. Only a few are read at a time.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from engine_service.api.intake import Context
from engine_service.api.listening import Routes
from engine_service.core.limits import KIB

_LARGEST_REQUEST = 4 * KIB
_AT_ONCE = 4
_READ_SECONDS = 2


class _SmallRequests:
    def __init__(self, kind: type[Message]) -> None:
        self._kind = kind
        self.slots = asyncio.Semaphore(_AT_ONCE)

    async def requests(self, context: Context) -> AsyncIterator[Message]:
        while request := await self.read(context):
            yield request

    async def read(self, context: Context) -> Message | None:
        """`None` at the end, and for a sender who is silent or sends nonsense."""
        async with self.slots:
            with contextlib.suppress(TimeoutError, DecodeError):
                async with asyncio.timeout(_READ_SECONDS):
                    data: Any = await context.read()
                    if data is grpc.aio.EOF:
                        return None
                    if len(data) <= _LARGEST_REQUEST:
                        return self._kind.FromString(data)
                # Too large. Keep the slot for a while, so that few such requests are read.
                del data
                await asyncio.sleep(_READ_SECONDS)
        return None


def routes(names: Sequence[str], statuses: Any) -> Routes:
    """`statuses` is the health servicer, and `names` are the other services."""
    servicer: Any = reflection.aio.ReflectionServicer(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
    )
    health_reader = _SmallRequests(health_pb2.HealthCheckRequest)
    reflection_reader = _SmallRequests(reflection_pb2.ServerReflectionRequest)

    async def which_service(context: Context) -> Message:
        # A health probe must never wait for a slot. All services have the same status, so it can be
        # answered without reading which one it asks about.
        asked = None if health_reader.slots.locked() else await health_reader.read(context)
        return asked or health_pb2.HealthCheckRequest()

    async def check(_: object, context: Context) -> Any:
        return await statuses.Check(await which_service(context), context)

    async def watch(_: object, context: Context) -> None:
        await statuses.Watch(await which_service(context), context)

    async def reflect(_: object, context: Context) -> None:
        async for answer in servicer.ServerReflectionInfo(
            reflection_reader.requests(context), context
        ):
            await context.write(answer)

    def write(response: Message) -> bytes:
        return response.SerializeToString()

    return {
        health.SERVICE_NAME: {
            "Check": grpc.stream_unary_rpc_method_handler(check, None, write),
            "Watch": grpc.stream_stream_rpc_method_handler(watch, None, write),
        },
        reflection.SERVICE_NAME: {
            "ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(reflect, None, write)
        },
    }
