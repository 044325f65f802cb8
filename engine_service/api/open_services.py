"""Health and reflection, which ask for no token. Their requests are read as warily as any."""

from collections.abc import AsyncIterator, Sequence
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from engine_service.api.intake import Context, Intake
from engine_service.capacity.room import Overloaded
from engine_service.core.limits import KIB

_LARGEST_REQUEST = 4 * KIB


def routes(names: Sequence[str], statuses: Any, intake: Intake) -> list[grpc.GenericRpcHandler]:
    """`statuses` is the health servicer, and `names` are the other services."""
    mirror: Any = reflection.aio.ReflectionServicer(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME]
    )

    async def requests(kind: type[Message], context: Context) -> AsyncIterator[Message]:
        try:
            while (data := await intake.read(context, None)) is not grpc.aio.EOF:
                if len(data) > _LARGEST_REQUEST:
                    raise DecodeError
                yield kind.FromString(data)
        except DecodeError:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "cannot read the request")
        except Overloaded as fault:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, fault.message)

    async def health_request(context: Context) -> Message:
        kind = health_pb2.HealthCheckRequest
        return await anext(requests(kind, context), kind())

    async def check(_: object, context: Context) -> Any:
        return await statuses.Check(await health_request(context), context)

    async def watch(_: object, context: Context) -> None:
        await statuses.Watch(await health_request(context), context)

    async def reflect(_: object, context: Context) -> None:
        asked = requests(reflection_pb2.ServerReflectionRequest, context)
        async for response in mirror.ServerReflectionInfo(asked, context):
            await context.write(response)

    def write(response: Message) -> bytes:
        return response.SerializeToString()

    return [
        grpc.method_handlers_generic_handler(
            health.SERVICE_NAME,
            {
                "Check": grpc.stream_unary_rpc_method_handler(check, None, write),
                "Watch": grpc.stream_stream_rpc_method_handler(watch, None, write),
            },
        ),
        grpc.method_handlers_generic_handler(
            reflection.SERVICE_NAME,
            {"ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(reflect, None, write)},
        ),
    ]
