"""An agent that calls in: it takes commands from an engine, runs them, and sends their results."""

import asyncio
import contextlib
import random
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, overload

from ripresa.agents.calls import Call
from ripresa.agents.functions import Function, failure, log
from ripresa.agents.leases import MOST_IN_A_CALL, Leases
from ripresa.async_client import AsyncClient
from ripresa.client import Client
from ripresa.errors import Error, Invalid, NotAllowed
from ripresa.tls import Tls
from ripresa.v1 import command_service_pb2 as pb

F = TypeVar("F", bound=Callable[..., Any])

# A stopping agent lets its last poll end, since commands may be on their way in it. So it is short.
_POLL_SECONDS = 2
_CALL_SECONDS = 15
# How long a stopping agent holds on to its results while no engine answers.
_PATIENCE_SECONDS = 20
_BATCH_BYTES = 1 << 20
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class Agent:
    """Carries out the commands of one `pull://` connection.

        agent = ripresa.Agent()

        @agent.command
        def render(id: int) -> dict:
            return {"url": f"https://example.com/{id}.pdf"}

        agent.serve()

    What is not given comes from `RIPRESA_ADDRESS` and `RIPRESA_TOKEN`.
    """

    def __init__(
        self, address: str | None = None, token: str | None = None, *, tls: Tls | None = None
    ) -> None:
        self._endpoint: dict[str, Any] = {"address": address, "token": token, "tls": tls}
        self._functions: dict[str, Function] = {}
        self._stopping = threading.Event()

    @overload
    def command(self, function: F, *, name: str = "") -> F: ...
    @overload
    def command(self, *, name: str) -> Callable[[F], F]: ...
    def command(self, function: Any = None, *, name: str = "") -> Any:
        """Makes a function a command, under its own name unless another is given."""
        if function is None:
            return partial(self.command, name=name)
        if (name := name or function.__name__) in self._functions:
            raise ValueError(f"there is already a command {name!r}")
        self._functions[name] = Function(name, function)
        return function

    def serve(self, concurrency: int = 16) -> None:
        """Works until `stop`, SIGTERM or Ctrl-C. A second signal ends the process at once."""

        def on_signal(*_: object) -> None:
            self.stop()
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_DFL)

        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in _SIGNALS:
                    stack.callback(signal.signal, number, signal.signal(number, on_signal))
            asyncio.run(self.serve_async(concurrency))

    async def serve_async(self, concurrency: int = 16) -> None:
        """`serve` for a program that has an event loop, and sees to its own signals."""
        if concurrency < 1:
            raise ValueError("concurrency must be at least 1")
        if not self._functions:
            raise ValueError("the agent has no command; mark a function with `@agent.command`")
        threads = ThreadPoolExecutor(concurrency, "command")
        try:
            async with AsyncClient(**self._endpoint, patience=0) as client:
                with Leases(Client(**self._endpoint, patience=0)) as leases:
                    session = _Session(client, leases, threads, self._functions, self._stopping)
                    await session.run(concurrency)
        finally:
            threads.shutdown(wait=False)
            self._stopping.clear()

    def stop(self) -> None:
        """Takes no more commands. `serve` returns once those under way have been finished."""
        self._stopping.set()


class _Session:
    def __init__(
        self,
        client: AsyncClient,
        leases: Leases,
        threads: Executor,
        functions: Mapping[str, Function],
        stopping: threading.Event,
    ) -> None:
        self._client, self._leases, self._threads = client, leases, threads
        self._functions, self._stopping = functions, stopping
        self._loop = asyncio.get_running_loop()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._unsent = deque[pb.CommandResult]()
        self._has_room, self._has_results = asyncio.Event(), asyncio.Event()
        self._is_over = False
        # Since when no engine has answered.
        self._away_since: float | None = None

    async def run(self, concurrency: int) -> None:
        sender = asyncio.create_task(self._keep_sending())
        try:
            await self._keep_taking(concurrency)
            await asyncio.gather(*self._running.values(), return_exceptions=True)
            self._is_over = True
            self._has_results.set()
            await sender
        finally:
            for task in (sender, *self._running.values()):
                task.cancel()

    async def _keep_taking(self, concurrency: int) -> None:
        """Asks only for what it can begin at once, so that no command waits here unseen."""
        while not self._stopping.is_set():
            if len(self._running) >= concurrency or len(self._unsent) > concurrency:
                self._has_room.clear()
                await self._has_room.wait()
                continue
            limit = min(concurrency - len(self._running), MOST_IN_A_CALL)
            request = pb.TakeCommandsRequest(limit=limit)
            request.wait.seconds = _POLL_SECONDS
            if response := await self._try(request):
                self._leases.set_length(response.lease_duration.ToMicroseconds() / 1e6)
                for command in response.commands:
                    self._begin(command)
                # One turn of the loop for quick commands to end, and one for their results to be
                # sent. A run is waiting for those, and nobody for the next poll.
                await asyncio.sleep(0)
                await asyncio.sleep(0)

    def _begin(self, command: pb.Command) -> None:
        lease, timeout = command.lease, command.timeout.ToMicroseconds() / 1e6
        report = partial(self._leases.report, lease)
        call = Call(command.idempotency_key, command.run_id, command.trace_parent, timeout, report)
        is_told = False

        def stop() -> None:
            nonlocal is_told
            call.cancel()
            # A thread cannot be stopped. A coroutine is cancelled once, and may then clean up.
            if (
                not is_told
                and (function := self._functions.get(command.name))
                and function.is_async
            ):
                is_told = True
                self._loop.call_soon_threadsafe(task.cancel)

        task = self._running[lease] = self._loop.create_task(self._carry_out(command, call))
        self._leases.hold(lease, stop)

    async def _carry_out(self, command: pb.Command, call: Call) -> None:
        if function := self._functions.get(command.name):
            result = await function.run(command.arguments_json, call, self._threads)
        else:
            known = ", ".join(sorted(self._functions))
            result = failure("UNIMPLEMENTED", f"the agent has no such command; it has {known}")
        result.lease = command.lease
        del self._running[command.lease]
        self._unsent.append(result)
        self._has_results.set()
        self._has_room.set()

    async def _keep_sending(self) -> None:
        """The results that come while one call is under way go together in the next."""
        while self._unsent or not self._is_over:
            if not self._unsent:
                self._has_results.clear()
                await self._has_results.wait()
                continue
            request, size = pb.FinishCommandsRequest(), 0
            while self._unsent and size < _BATCH_BYTES and len(request.results) < MOST_IN_A_CALL:
                request.results.append(result := self._unsent.popleft())
                size += result.ByteSize()
            self._has_room.set()
            await self._send(request)
            for result in request.results:
                self._leases.release(result.lease)

    async def _send(self, request: pb.FinishCommandsRequest) -> None:
        with contextlib.suppress(NotAllowed, Invalid):
            while not self._has_lost_patience:
                if response := await self._try(request):
                    for lease in response.refused_leases:
                        log.info("the result of lease %s came too late", lease)
                    return
        log.error("gave up sending %d results", len(request.results))

    @property
    def _has_lost_patience(self) -> bool:
        # Not `_is_over`: with many results unsent, `_keep_taking` ends only once some have gone.
        if self._running or not self._stopping.is_set() or self._away_since is None:
            return False
        return time.monotonic() > self._away_since + _PATIENCE_SECONDS

    async def _try(self, request: Any) -> Any:
        """`None`, after a pause, if the call may work the next time."""
        try:
            response = await self._client.call(request, timeout=_CALL_SECONDS)
        except (NotAllowed, Invalid):
            raise
        except Error as error:
            if self._away_since is None:
                self._away_since = time.monotonic()
                log.warning("%s; trying again", error)
            await asyncio.sleep(random.uniform(0.1, 0.5))
            return None
        if self._away_since is not None:
            self._away_since = None
            log.warning("the engine at %s answers again", self._client.address)
        return response
