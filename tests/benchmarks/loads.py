"""The heaviest work of each kind that the limits allow, and some that they do not.

Each load runs in a process of its own, against an engine on loopback, for a given time.
"""

import asyncio
import contextlib
import json
import os
import sys

import grpc
import uvloop

from ripresa.v1 import engine_service_pb2 as engine_pb
from ripresa.v1 import flow_service_pb2 as flow_pb
from ripresa.v1 import run_service_pb2 as run_pb
from tests.support.flows import assign, chain, delay, end, listen, post, trigger

LOADS = {}
MEGABYTE_OF_ROWS = json.dumps([{"id": n, "sku": f"part-{n}", "count": 2} for n in range(21_000)])
# What takes the most memory and time for each byte.
MEGABYTE_OF_LISTS = "[" + "[]," * 349_000 + "[]]"


def load(name):
    return lambda function: LOADS.setdefault(name, function)


class Caller:
    def __init__(self, address, token, seconds):
        options = [("grpc.max_receive_message_length", 8 << 20)]
        self._channel = grpc.aio.insecure_channel(address, options)
        self.metadata, self._seconds = (("authorization", f"Bearer {token}"),), seconds
        self.answered = self.refused = 0

    def stream(self, rpc, request, **options):
        data = request if isinstance(request, bytes) else request.SerializeToString()
        options.setdefault("metadata", self.metadata)
        path = rpc if rpc.startswith("/") else f"/ripresa.v1.{rpc}"
        return self._channel.unary_stream(path)(data, **options)

    async def call(self, rpc, request, **options):
        """The last reply, or `None` if the call is refused."""
        try:
            last = None
            async for last in self.stream(rpc, request, **options):  # noqa: B007
                pass
        except grpc.aio.AioRpcError as error:
            if error.code().name in ("UNAVAILABLE", "UNKNOWN", "CANCELLED"):
                raise
            self.refused += 1
            await asyncio.sleep(0.1)
            return None
        self.answered += 1
        return last

    async def save(self, graph):
        assert await self.call("FlowService/SaveFlow", flow_pb.SaveFlowRequest(graph=graph))

    async def run(self, **fields):
        reply = await self.call("EngineService/Run", engine_pb.RunRequest(**fields))
        return engine_pb.RunResponse.FromString(reply).run

    async def repeat(self, callers, rpc, request, **options):
        data = request if isinstance(request, bytes) else request.SerializeToString()
        await self.keep_up(callers, lambda: self.call(rpc, data, **options))

    async def keep_up(self, callers, action):
        async def caller():
            while True:
                await action()

        self.answered = self.refused = 0
        print("ready", flush=True)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._seconds):
                await asyncio.gather(*(caller() for _ in range(callers)))


async def serve(body, seconds_for_slow=3):
    """A server that answers with this body or, at `/slow`, with nothing and late."""

    async def answer(reader, writer):
        with contextlib.suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                is_slow = b" /slow " in await reader.readuntil(b"\r\n\r\n")
                await asyncio.sleep(seconds_for_slow * is_slow)
                content = b"{}" if is_slow else body
                head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d"
                writer.writelines([head % len(content) + b"\r\n\r\n", content])
                await writer.drain()

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=8192)
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def batch_of(count, **fields):
    return engine_pb.BatchRequest(calls=[{"run": fields}] * count)


@load("nothing")
async def _(caller):
    await caller.keep_up(1, lambda: asyncio.sleep(1))


@load("expressions that use a visit's whole budget, 25 runs")
async def _(caller):
    heavy = (
        "{{ input | selectattr('id', 'in', input | map('id')) | sort(attribute='sku') | length }}"
    )
    await caller.save(chain(**{f"n{n}": assign(a=heavy, b=heavy) for n in range(20)}))
    request = engine_pb.RunRequest(flow="flow", input_json=MEGABYTE_OF_ROWS)
    await caller.repeat(25, "EngineService/Run", request)


@load("the costliest schema checks, 25 in a batch")
async def _(caller):
    schema = {"items": {"anyOf": [{"const": -n} for n in range(1, 90)] + [{"type": "integer"}]}}
    await caller.save(chain(start=trigger(input_schema=schema)))
    input = json.dumps([1] * 150_000, separators=(",", ":"))
    await caller.repeat(1, "EngineService/Batch", batch_of(25, flow="flow", input_json=input))


@load("validations of 1.8 MB whose callers hang up, 8")
async def _(caller):
    sums = (" + ".join(f"input.a{n}_{m}" for m in range(55)) for n in range(1_999))
    graph = chain(**{f"n{n}": assign(a=f"{{{{ {sum} }}}}") for n, sum in enumerate(sums)})
    await caller.repeat(
        8, "EngineService/Validate", engine_pb.ValidateRequest(graph=graph), timeout=2
    )


@load("watchers of one run that moves, 8,000")
async def _(caller):
    run = await caller.run(graph=chain(**{f"n{n}": listen() for n in range(100)}))
    request = run_pb.SignalRunRequest(run_id=run.id, name="go")

    async def move():
        for _ in range(99):
            await asyncio.sleep(2)
            await caller.call("RunService/SignalRun", request)

    moving = asyncio.create_task(move())
    await caller.repeat(8_000, "RunService/WatchRun", run_pb.WatchRunRequest(run_id=run.id))
    moving.cancel()


@load("callers waiting for an output of 2 MB, 500")
async def _(caller):
    flow = chain(pause=delay(2), done=end("{{ [input, input] }}"))
    run = await caller.run(graph=flow, input_json=MEGABYTE_OF_ROWS, detach=True)
    await caller.repeat(500, "RunService/WaitRun", run_pb.WaitRunRequest(run_id=run.id))


@load("callers that never read an output of 2 MB, 2,000")
async def _(caller):
    run = await caller.run(
        graph=chain(done=end("{{ [input, input] }}")), input_json=MEGABYTE_OF_ROWS
    )

    async def ask():
        call = caller.stream("RunService/GetRun", run_pb.GetRunRequest(run_id=run.id))
        await asyncio.sleep(60)
        call.cancel()

    await caller.keep_up(2_000, ask)


async def hold_replies(caller, body):
    url = await serve(body.encode())
    hold = post(f"{url}/slow")
    await caller.save(chain(get=post(url), hold=hold, done=end("{{ steps.get.body | length }}")))
    await caller.repeat(1_000, "EngineService/Run", engine_pb.RunRequest(flow="flow"))


@load("runs that each hold a reply of 1 MB of rows, 1,000")
async def _(caller):
    await hold_replies(caller, MEGABYTE_OF_ROWS)


@load("runs that each hold a reply of 1 MB of empty lists, 1,000")
async def _(caller):
    await hold_replies(caller, MEGABYTE_OF_LISTS)


@load("runs that each build a state of 2 MB, 1,000 in a batch")
async def _(caller):
    parts = assign(a="{{ input | replace('x', input) | split('y') }}")
    await caller.save(chain(parts=parts, pause=delay(3), done=end(1)))
    request = batch_of(1_000, flow="flow", input_json=json.dumps("xzzy" * 600))
    await caller.repeat(1, "EngineService/Batch", request)


@load("inputs of 1 MB, 200 callers")
async def _(caller):
    await caller.save(chain(done=end("{{ input }}")))
    request = engine_pb.RunRequest(flow="flow", input_json=MEGABYTE_OF_ROWS)
    await caller.repeat(200, "EngineService/Run", request)


@load("inputs of 5 MB as a Struct, 20 callers")
async def _(caller):
    await caller.save(chain())
    request = engine_pb.RunRequest(flow="flow", input={"list": [0] * 500_000})
    await caller.repeat(20, "EngineService/Run", request)


@load("small runs with an effect, 20 batches of 1,000")
async def _(caller):
    await caller.save(chain(call=post(await serve(b"{}"))))
    await caller.repeat(20, "EngineService/Batch", batch_of(1_000, flow="flow"))


@load("lists of runs, 2,000 callers")
async def _(caller):
    await caller.save(chain())
    await caller.call("EngineService/Batch", batch_of(200, flow="flow"))
    await caller.repeat(2_000, "RunService/ListRuns", run_pb.ListRunsRequest(page_size=200))


@load("messages of 8 MB on open batches, 500 streams")
async def _(caller):
    request = engine_pb.BatchStreamRequest(calls=[{"run": {"input_json": " " * 8_000_000}}])
    await caller.repeat(500, "EngineService/BatchStream", request)


@load("requests of 8 MB with no token, 200 callers")
async def _(caller):
    await caller.repeat(200, "EngineService/Run", b"\0" * 8_000_000, metadata=())


@load("requests of 26 MiB, 20 callers")
async def _(caller):
    await caller.repeat(20, "EngineService/Run", b"\0" * (26 << 20))


async def main(name, address, token, seconds):
    caller = Caller(address, token, float(seconds))
    await LOADS[name](caller)
    print(caller.answered, caller.refused, flush=True)
    os._exit(0)  # Thousands of calls may be open, and none needs a goodbye.


if __name__ == "__main__":
    os.nice(15)  # It shares the cores with what is being measured.
    uvloop.run(main(*sys.argv[1:]))
