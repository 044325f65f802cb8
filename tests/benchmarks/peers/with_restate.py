"""Restate as a contender: its server, and this module's handlers under granian.

As `--variant typescript`, the handlers are those of restate_handlers.mjs, under Node.js.

The handlers belong to plain services, which are durable and cost less than its keyed workflows.
"""

import asyncio
import contextlib
import json
import socket
import sys
import time
import uuid
from datetime import datetime
from pathlib import Path

import restate

from tests.benchmarks import contest, h2load
from tests.benchmarks.peers import common
from tests.benchmarks.peers.common import HOST, post

# One partition, as more only split the log's batches on a small machine. The log is synced to
# disk by default.
CONFIGURATION = """
base-dir = "{folder}/restate"
default-num-partitions = 1
disable-telemetry = true
disable-prometheus = true
log-filter = "warn"
listen-mode = "tcp"
bind-ip = "{host}"
bind-address = "{host}:{node}"
advertised-address = "http://{host}:{node}"
admin.bind-address = "{host}:{admin}"
ingress.bind-address = "{host}:{ingress}"
"""

flows = restate.Service("flows")
announcer = socket.socket(type=socket.SOCK_DGRAM)
announcer.bind((HOST, 0))


@flows.handler()
async def logic(ctx, n):
    return common.compute(n)


@flows.handler()
async def effects(ctx, url):
    return [await ctx.run_typed("order", common.order, url=url, n=n) for n in range(3)]


@flows.handler()
async def commands(ctx, n):
    for _ in range(3):
        n = await ctx.run_typed("double", common.double, n=n)
    return n


@flows.handler()
async def subflow(ctx, n):
    return await ctx.service_call(logic, n)


@flows.handler()
async def approval(ctx, asker):
    name, decision = ctx.awakeable()
    # Says that it is parked by a datagram: a step, or a query of the server, would cost far more.
    announcer.sendto(f"{asker['key']} {name}".encode(), (HOST, asker["port"]))
    return await decision


app = restate.app([flows])


class Contender(asyncio.DatagramProtocol):
    def __init__(self, ingress, admin, variant):
        self.callers = dict.fromkeys(["logic", "effects"], 64) | contest.BY_H2LOAD
        self.callers |= dict.fromkeys(["subflow", "approval"], 64)
        # What takes long to measure, is left to the TypeScript handlers, which are faster at it.
        if variant == "typescript":
            self.callers |= {"timers": 64, "approval in storage": 64, "fan-out": 1}
        else:
            self.callers["commands"] = 256
        self._ingress, self._admin, self._asked = ingress, admin, {}

    def connection_made(self, transport):
        self._port = transport.get_extra_info("sockname")[1]

    def datagram_received(self, data, _):
        key, name = data.decode().split()
        if parked := self._asked.pop(key, None):
            parked.set_result(name)

    def request(self, name, url):
        body = json.dumps(url if name == "effects" else 1).encode()
        headers = {"content-type": "application/json"}
        return h2load.Request(f"{self._ingress}/flows/{name}", headers, body)

    async def finished(self):
        query = """
            SELECT target, count(*) AS runs FROM sys_invocation_status
            WHERE invoked_by = 'ingress' AND completion_result = 'success' GROUP BY target"""
        names = {"flows/fanOut": "fan-out", "suspended/approval": "approval in storage"}
        return {
            names.get(row["target"], row["target"].removeprefix("flows/")): row["runs"]
            for row in (await post(f"{self._admin}/query", {"query": query}))["rows"]
        }

    async def logic(self):
        assert await post(f"{self._ingress}/flows/logic", 1) == 58

    async def effects(self, url):
        assert await post(f"{self._ingress}/flows/effects", url) == [200] * 3

    async def subflow(self):
        assert await post(f"{self._ingress}/flows/subflow", 1) == 58

    async def commands(self):
        assert await post(f"{self._ingress}/flows/commands", 1) == 8

    async def fan_out(self, url, items):
        job = {"url": url, "items": items, "width": contest.FAN_OUT_WIDTH}
        assert await post(f"{self._ingress}/flows/fanOut", job) == [200] * len(items)

    async def approval(self, service="flows"):
        key = uuid.uuid4().hex
        parked = self._asked[key] = asyncio.get_running_loop().create_future()
        asker = {"key": key, "port": self._port}
        run = asyncio.create_task(post(f"{self._ingress}/{service}/approval", asker))
        async with asyncio.timeout(60):
            name = await parked
        began = time.perf_counter()
        await post(f"{self._ingress}/restate/awakeables/{name}/resolve", "approved")
        assert await run == "approved"
        return time.perf_counter() - began

    async def approval_in_storage(self):
        return await self.approval("suspended")

    async def timers(self, count):
        return {
            "": await self._timers(count, "stored", "status = 'suspended'"),
            " in memory": await self._timers(count, "flows", "status = 'running'"),
        }

    async def _timers(self, count, service, parked):
        url, due = f"{self._ingress}/{service}/timer", time.time() + 4 + count / 1_000

        async def tally(condition):
            query = f"""
                SELECT count(*) AS runs, max(completed_at) AS last FROM sys_invocation
                WHERE target = '{service}/timer' AND {condition}"""
            return (await post(f"{self._admin}/query", {"query": query}))["rows"][0]

        async def runs(condition):
            return (await tally(condition))["runs"]

        await common.repeat(count - 1, lambda: post(f"{url}/send", due), 64)
        # Queries are dear, so none is made until the run that was parked last has ended.
        last = asyncio.create_task(post(url, due))
        await common.until_parked(count, lambda: runs(parked), due)
        await last
        await asyncio.sleep(0.5)
        while await runs("status != 'completed'"):  # noqa: ASYNC110
            await asyncio.sleep(1)
        ended = await tally("completion_result = 'success'")
        assert ended["runs"] == count
        return count / (datetime.fromisoformat(ended["last"]).timestamp() - due)


def server_command(folder, **ports):
    # The binary itself, as the package's launcher would put a Node process in between.
    (binary,) = Path(sys.prefix).glob("node_modules/@restatedev/*-server-*/bin/restate-server")
    file = folder / "restate.toml"
    file.write_text(CONFIGURATION.format(folder=folder, host=HOST, **ports))
    return binary, "--no-logo", "--config-file", file


def handlers_command(variant, port):
    if variant == "typescript":
        # At its default level, the SDK logs two lines for each run.
        environment = ["env", f"PEERS={sys.prefix}", "RESTATE_LOGGING=WARN", "NODE_ENV=production"]
        script = Path(__file__).with_name("restate_handlers.mjs")
        return *environment, f"{sys.prefix}/node/bin/node", script, HOST, port
    options = f"--interface asginl --http 2 --loop uvloop --host {HOST} --port {port}"
    return sys.executable, "-m", "granian", *options.split(), f"{__spec__.name}:app"


@contextlib.asynccontextmanager
async def contender(settings):
    node, admin, ingress, handlers = common.free_ports(4)
    async with common.Services(settings.folder) as services:
        command = server_command(services.folder, node=node, admin=admin, ingress=ingress)
        # No setting stops it from asking GitHub for its latest release, once, as it starts.
        services.start("restate", *command)
        services.start("handlers", *handlers_command(settings.variant, handlers))
        it = Contender(f"http://{HOST}:{ingress}", f"http://{HOST}:{admin}", settings.variant)
        loop = asyncio.get_running_loop()
        transport, _ = await loop.create_datagram_endpoint(lambda: it, (HOST, 0))
        services.callback(transport.close)
        deployment = {"uri": f"http://{HOST}:{handlers}"}
        await services.once_up(lambda: post(f"http://{HOST}:{admin}/deployments", deployment))
        await services.once_up(it.logic)
        if settings.variant == "typescript":
            # Node.js compiles the code that runs often, which takes longer than a usual warm-up.
            await common.repeat(int(5_000 * settings.scale), lambda: it.effects(settings.shop), 64)
        yield it


if __name__ == "__main__":
    contest.main(contender)
