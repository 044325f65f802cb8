"""The worker's calls to the engine."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import AsyncIterable, Callable
from typing import Any, NoReturn

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from ripresa.v1 import engine_service_pb2 as pb
from ripresa.v1.engine_service_pb2_grpc import EngineServiceStub

log = logging.getLogger("ripresa.worker")

# When several engine processes share a port, each connection reaches only one of them. We open
# several connections and use them in turn, to spread the work.
_CONNECTIONS = 8
_OPTIONS = {
    "grpc.use_local_subchannel_pool": 1,
    "grpc.lb_policy_name": "round_robin",
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1_000,
    # Pings tell us when an engine hangs, or its machine is gone.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.enable_http_proxy": 0,
}


class Engine:
    def __init__(
        self, address: str, token: str, credentials: grpc.ChannelCredentials | None
    ) -> None:
        self._address = address
        options = list(_OPTIONS.items())
        self._channels = [
            grpc.aio.secure_channel(address, credentials, options)
            if credentials
            else grpc.aio.insecure_channel(address, options)
            for _ in range(_CONNECTIONS)
        ]
        self._stubs = itertools.cycle([EngineServiceStub(channel) for channel in self._channels])
        self._metadata = (("authorization", f"Bearer {token}"),)
        self.ready = False
        # Set whenever an engine answers that it cannot serve. Whoever acts on that clears it.
        self.reported_outage = False

    def resume(self, epochs: dict[str, int]) -> AsyncIterable[pb.ResumeResponse]:
        request = pb.ResumeRequest(run_ids=epochs, epochs=epochs)
        return next(self._stubs).Resume(request, metadata=self._metadata, wait_for_ready=True)

    async def abandon(self, run_ids: list[str]) -> list[str]:
        request = pb.AbandonRequest(run_ids=run_ids)
        response = await next(self._stubs).Abandon(
            request, metadata=self._metadata, timeout=30, wait_for_ready=True
        )
        return list(response.run_ids)

    async def watch(self, on_ready: Callable[[], None]) -> NoReturn:
        """Keeps `ready` true for as long as the engine is healthy and accepts our token."""
        health: Any = health_pb2_grpc.HealthStub(self._channels[0])
        while True:
            with contextlib.suppress(grpc.aio.AioRpcError):
                async for update in health.Watch(
                    health_pb2.HealthCheckRequest(), wait_for_ready=True
                ):
                    self.reported_outage |= update.status != update.SERVING
                    if update.status != update.SERVING or not await self._accepts_token():
                        break
                    log.info("working for the engine at %s", self._address)
                    self.ready = True
                    on_ready()
            if self.ready:
                log.warning("the engine at %s is away; picking nothing meanwhile", self._address)
            self.ready = False
            await asyncio.sleep(0.2)

    async def report_absence(self, every_seconds: float) -> NoReturn:
        """Logs why no engine can be reached, such as a wrong name or certificate.

        `watch` waits for a connection for as long as it takes, and so never learns the cause.
        """
        health: Any = health_pb2_grpc.HealthStub(self._channels[0])
        while True:
            await asyncio.sleep(every_seconds)
            try:
                if not self.ready:
                    await health.Check(health_pb2.HealthCheckRequest(), timeout=every_seconds)
            except grpc.aio.AioRpcError as error:
                log.warning("cannot reach the engine at %s: %s", self._address, error.details())

    async def close(self) -> None:
        await asyncio.gather(*(channel.close() for channel in self._channels))

    async def _accepts_token(self) -> bool:
        """Asks with a call that does nothing.

        A worker whose token is refused must not pick: it would keep the rows from other workers.
        """
        try:
            await self.abandon([])
        except grpc.aio.AioRpcError as error:
            log.error("the engine refuses this worker: %s", error.details())
            await asyncio.sleep(2)
            return False
        return True
