"""What the peers share: the workloads' bodies, child processes, and cheap ways to wait."""

import asyncio
import contextlib
import ctypes
import functools
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import psycopg

HOST = "127.0.0.1"
_PR_SET_PDEATHSIG = 1


def compute(n):
    """Plain code needs no durable step: a peer that replays it gets the same answer."""
    for index in range(5):
        n = n * 2 + index
        if not n > 0:
            break
    return n


async def double(n):
    """One command."""
    return 2 * n


@functools.cache
def http():
    """This process's kept-alive client."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
    )


async def post(url, body):
    async with http().post(url, json=body, headers={"accept": "application/json"}) as response:
        assert response.ok, await response.text()
        return await response.json(content_type=None)


async def order(url, n):
    """One effect."""
    async with http().post(url, json={"n": n}) as response:
        await response.read()
        return response.status


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


class Services(contextlib.AsyncExitStack):
    """A round's processes and connections, which all end with it."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._children = {}
        self.push_async_callback(http().close)

    def start(self, name, *command):
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        with (self.folder / f"{name}.log").open("ab") as log:
            child = self._children[name] = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                # So that it also ends when this process is killed.
                preexec_fn=prctl and (lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))),
            )
        self.callback(_kill, child)

    def start_function(self, name, module, function, *arguments):
        """Runs an async function of one of these modules in a process of its own."""
        code = f"import uvloop, {module} as it; uvloop.run(it.{function}(*{arguments!r}))"
        self.start(name, sys.executable, "-c", code)

    async def once_up(self, attempt):
        """Repeats an attempt to reach a service until it works, and returns what it gave."""
        give_up = time.monotonic() + 60
        while True:
            for name, child in self._children.items():
                assert child.poll() is None, (self.folder / f"{name}.log").read_text()[-2_000:]
            try:
                return await attempt()
            except (OSError, AssertionError, aiohttp.ClientError):
                if time.monotonic() > give_up:
                    raise
            await asyncio.sleep(0.1)


def _kill(child):
    # Its data is scratch, so there is no orderly stop to wait for.
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


async def connect(url):
    return await psycopg.AsyncConnection.connect(url, autocommit=True)


async def rows(connection, query, *parameters):
    return await (await connection.execute(query, parameters)).fetchall()


class Watch:
    """Waits for rows to appear. One poll serves all callers, so that it costs the peer little.

    The query takes a list of keys, and gives a key and a value for each that is ready.
    """

    def __init__(self, connection, query):
        self._connection, self._query = connection, query
        self._waiting, self._polling = {}, None

    async def __call__(self, key):
        future = self._waiting[key] = asyncio.get_running_loop().create_future()
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        return await future

    async def _poll(self):
        try:
            while self._waiting:
                # A lone caller wants its answer soon. A crowd wants the cores left to the peer.
                await asyncio.sleep(0.001 if len(self._waiting) < 4 else 0.005)
                for key, value in await rows(self._connection, self._query, list(self._waiting)):
                    self._waiting.pop(key).set_result(value)
        except psycopg.Error as error:
            while self._waiting:
                self._waiting.popitem()[1].set_exception(error)


async def repeat(count, action, callers):
    """The results of so many calls, shared among the callers."""
    results, left = [], iter(range(count))

    async def caller():
        for _ in left:
            results.append(await action())

    await asyncio.gather(*(caller() for _ in range(callers)))
    return results


async def until_parked(count, parked, due):
    """Returns at the due instant, having seen all runs parked before it."""
    while await parked() < count and time.time() < due:  # noqa: ASYNC110
        await asyncio.sleep(0.25)
    assert time.time() < due, "parking took longer than the time allowed for it"
    await asyncio.sleep(due - time.time())
