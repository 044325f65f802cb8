"""Makes a service the whole of this process: its log, its event loop and its signals."""

import asyncio
import gc
import resource
import signal
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from importlib import metadata
from typing import Any

import uvloop

from service_common import logs
from service_common.event_loop import EventLoop
from service_common.settings import CannotStart


def run_until_stopped(service: Callable[[asyncio.Event], Coroutine[Any, Any, None]]) -> None:
    """SIGINT and SIGTERM set the event that the service is given. It should then return."""
    _refuse_mixed_versions()
    logs.to_stderr()
    # Every effect in flight takes a socket.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65_536), most_files))
    # What was imported lives for good, so the collector need not look at it again.
    gc.freeze()
    gc.set_threshold(20_000)
    # gRPC's own thread hands every call to the event loop, and must soon get its turn to do so.
    sys.setswitchinterval(0.0002)

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await service(stop)

    uvloop.run(main(), loop_factory=EventLoop)


def _refuse_mixed_versions() -> None:
    """Both distributions install the package `ripresa`, so a service could get the wrong protos."""
    for client in metadata.distributions(name="ripresa-client"):
        if client.version != (version := metadata.version("ripresa")):
            raise CannotStart(
                f"ripresa {version} and ripresa-client {client.version} are both installed, and "
                "share files; install both from the same commit"
            )
