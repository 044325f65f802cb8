"""DBOS as a contender: a library in the caller's process or, as `--variant http`, behind HTTP.

One Python process cannot use two cores, so there are two, and a run goes to the less busy. In the
first variant the caller's own process is one of them, and the other gets its orders over a socket
that costs next to nothing: as if it had callers of its own.
"""

import asyncio
import contextlib
import http.client
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlencode, urlsplit

from aiohttp import web
from dbos import DBOS
from psycopg.conninfo import conninfo_to_dict

from tests.benchmarks import contest
from tests.benchmarks.peers import common
from tests.benchmarks.peers.common import HOST

# More threads than this only fight over the interpreter's lock.
THREADS = 4

# The last thing that `recv` or `sleep` does before it waits is to record its deadline.
PARKED = """
    SELECT workflow_uuid, true FROM dbos.operation_outputs
    WHERE workflow_uuid = ANY(%s) AND function_name = 'DBOS.sleep'"""

_thread = threading.local()


class _Connection(http.client.HTTPConnection):
    """Sends a request's head and body in one write, as the other contenders' clients do."""

    _unsent = b""

    def send(self, data):
        self._unsent += data

    def getresponse(self):
        super().send(self._unsent)
        self._unsent = b""
        return super().getresponse()


@DBOS.step()
def order(url, n):
    parts = urlsplit(url)
    if not hasattr(_thread, "shop"):
        _thread.shop = _Connection(parts.netloc)
    body = json.dumps({"n": n}).encode()
    _thread.shop.request("POST", parts.path, body, {"content-type": "application/json"})
    with _thread.shop.getresponse() as response:
        response.read()
        return response.status


@DBOS.step()
def double(n):
    return 2 * n


# Runs that never park are plain functions, as an async one changes thread for every query.
@DBOS.workflow()
def logic(n):
    return common.compute(n)


@DBOS.workflow()
def effects(url):
    return [order(url, n) for n in range(3)]


@DBOS.workflow()
def commands(n):
    return double(double(double(n)))


@DBOS.workflow()
def subflow(n):
    return logic(n)


@DBOS.workflow()
async def approval():
    return await DBOS.recv_async()


@DBOS.workflow()
async def timer(due):
    # It waits in memory, with its deadline stored. Only the paid edition can suspend a run.
    await DBOS.sleep_async(due - time.time())
    return "woken"


class Application:
    """What one process with DBOS in it can be asked to do."""

    def __init__(self, connection):
        self._connection, self._handles = connection, {}
        self._parked = common.Watch(connection, PARKED)
        in_pool = asyncio.get_running_loop().run_in_executor
        few = ThreadPoolExecutor(THREADS)
        self.logic, self.subflow = partial(in_pool, few, logic), partial(in_pool, few, subflow)
        self.commands = partial(in_pool, few, commands)
        # An effect holds its thread for as long as the shop takes.
        self.effects = partial(in_pool, ThreadPoolExecutor(4 * THREADS), effects)

    async def __call__(self, name, *arguments):
        return await getattr(self, name)(*arguments)

    async def ask(self):
        handle = await DBOS.start_workflow_async(approval)
        self._handles[handle.workflow_id] = handle
        await self._parked(handle.workflow_id)
        return handle.workflow_id

    async def decide(self, run):
        await DBOS.send_async(run, "approved")
        return await self._handles.pop(run).get_result()

    async def timers(self, count, due):
        """Returns the time at which the last run ended."""
        # Few callers: a run that queued for a thread would wake that much too late.
        handles = await common.repeat(count, partial(DBOS.start_workflow_async, timer, due), 2)
        runs = [handle.workflow_id for handle in handles]

        async def parked():
            return len(await common.rows(self._connection, PARKED, runs))

        await common.until_parked(count, parked, due)
        for handle in handles:
            assert await handle.get_result() == "woken"
        return time.time()


@contextlib.asynccontextmanager
async def application(url, name):
    parts = conninfo_to_dict(url)
    address = f"postgresql://{parts.pop('user')}@/{parts.pop('dbname')}?{urlencode(parts)}"
    DBOS(
        config={
            "name": "contest",
            "executor_id": name,
            "system_database_url": address,
            "db_engine_kwargs": {"pool_pre_ping": False},
            "max_executor_threads": THREADS,
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    try:
        DBOS.launch()
        async with await common.connect(url) as connection:
            yield Application(connection)
    finally:
        DBOS.destroy()


async def serve_http(url, port):
    async def answer(request):
        return web.json_response(await it(*await request.json()))

    async with application(url, str(port)) as it:
        runner = web.ServerRunner(web.Server(answer, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, HOST, port).start()
        await asyncio.Future()


async def serve_lines(url, port):
    async def answer(reader, writer):
        with contextlib.closing(writer):
            async for line in reader:
                writer.write(json.dumps(await it(*json.loads(line))).encode() + b"\n")

    async with application(url, str(port)) as it:
        server = await asyncio.start_server(answer, HOST, port)
        await server.serve_forever()


def over_http(port):
    return lambda *request: common.post(f"http://{HOST}:{port}/", request)


def over_lines(port):
    idle = []

    async def call(*request):
        reader, writer = idle.pop() if idle else await asyncio.open_connection(HOST, port)
        writer.write(json.dumps(request).encode() + b"\n")
        answer = json.loads(await reader.readline())
        idle.append((reader, writer))
        return answer

    return call


class Contender:
    def __init__(self, processes, workloads):
        self.callers = dict.fromkeys(workloads, 32)
        self._busy = dict.fromkeys(processes, 0)

    @contextlib.contextmanager
    def _process(self):
        process = min(self._busy, key=self._busy.get)
        self._busy[process] += 1
        yield process
        self._busy[process] -= 1

    async def logic(self):
        with self._process() as call:
            assert await call("logic", 1) == 58

    async def effects(self, url):
        with self._process() as call:
            assert await call("effects", url) == [200] * 3

    async def commands(self):
        with self._process() as call:
            assert await call("commands", 1) == 8

    async def subflow(self):
        with self._process() as call:
            assert await call("subflow", 1) == 58

    async def approval(self):
        with self._process() as call:
            run = await call("ask")
            began = time.perf_counter()
            assert await call("decide", run) == "approved"
            return time.perf_counter() - began

    async def timers(self, count):
        due, share = time.time() + 4 + count / 200, count // len(self._busy)
        ends = await asyncio.gather(*(call("timers", share, due) for call in self._busy))
        return {"": share * len(ends) / (max(ends) - due)}


@contextlib.asynccontextmanager
async def contender(settings):
    url = settings.database_url
    async with common.Services(settings.folder) as services:

        async def start(server, client):
            (port,) = common.free_ports(1)
            services.start_function(f"dbos{port}", __spec__.name, server.__name__, url, port)
            call = client(port)
            await services.once_up(lambda: call("logic", 1))
            return call

        if settings.variant == "http":
            processes = [await start(serve_http, over_http) for _ in range(2)]
            yield Contender(processes, ["logic", "effects", "approval", "commands"])
        else:
            other = await start(serve_lines, over_lines)
            own = await services.enter_async_context(application(url, "caller"))
            workloads = ["logic", "effects", "subflow", "approval", "timers", "commands"]
            yield Contender([own, other], workloads)


if __name__ == "__main__":
    contest.main(contender)
