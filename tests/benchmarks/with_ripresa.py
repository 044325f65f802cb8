"""Ripresa as a contender: through its async client or, as `--variant plain`, one RPC a call."""

import asyncio
import contextlib
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import ripresa
from ripresa_cli.local.processes import Process
from tests.benchmarks import contest
from tests.support.calling_in import agent_token
from tests.support.flows import act, ask, assign, call, chain, end, graph, post
from tests.support.rig import Rig


def flows():
    nodes, wires = {}, ["start>set0"]
    for index in range(5):
        before = "vars.n" if index else "input.n"
        nodes[f"set{index}"] = assign(n=f"{{{{ {before} * 2 + {index} }}}}")
        nodes[f"if{index}"] = {"condition": {"when": "vars.n > 0"}}
        wires += [f"set{index}>if{index}", f"if{index}.then>set{index + 1}"]
    calls = {f"call{n}": post("{{ input.url }}", body={"n": n}) for n in range(3)}
    each = {"items": "input.items", "collect": "steps.call.status"}
    fan_out = graph(
        "start>each each.body>call each.done>done",
        "fan-out",
        each={"foreach": each | {"concurrency": contest.FAN_OUT_WIDTH}},
        call=post("{{ input.url }}", body={"n": "{{ item }}"}),
        done=end("{{ steps.each.results }}"),
    )
    fan_out.limits.passes, fan_out.limits.visits = contest.FAN_OUT_ITEMS, 2 * contest.FAN_OUT_ITEMS
    return [
        graph(" ".join(wires[:-1]), "logic", **nodes),
        chain("effects", **calls, done=end("{{ steps.call2.status }}")),
        chain("subflow", child=call("logic", input="{{ input }}"), done=end("{{ steps.child }}")),
        chain("approval", q=ask("Order {{ input.n }}"), done=end("{{ steps.q.outcome }}")),
        chain("timer", pause={"delay": {"until": "{{ input.at }}"}}),
        fan_out,
        chain(
            "commands",
            a=act("double", arguments={"n": "{{ input.n }}"}),
            b=act("double", arguments={"n": "{{ steps.a }}"}),
            c=act("double", arguments={"n": "{{ steps.b }}"}),
            done=end("{{ steps.c }}"),
        ),
    ]


class PlainClient(ripresa.AsyncClient):
    """What a generated client in another language does."""

    def _call_with_retries(self, request):
        return self._send(request)


class Contender:
    def __init__(self, rig, client):
        self.callers = dict.fromkeys(["logic", "effects", "subflow", "approval", "timers"], 64)
        self.callers |= {"fan-out": 1, "commands": 256}
        self._rig, self._client = rig, client

    async def logic(self):
        assert (await self._client.run("logic", {"n": 1})).result() == {"n": 58}

    async def effects(self, url):
        assert (await self._client.run("effects", {"url": url})).result() == 200

    async def subflow(self):
        assert (await self._client.run("subflow", {"n": 1})).result() == {"n": 58}

    async def commands(self):
        run = await self._client.run("commands", {"n": 1})
        if run.state == "waiting":
            run = await self._client.wait(run)
        assert run.result() == 8

    async def fan_out(self, url, items):
        run = await self._client.run("fan-out", {"url": url, "items": items})
        assert run.result() == [200] * len(items)

    async def approval(self):
        run = await self._client.run("approval", {"n": 1})
        assert run.state == "waiting"
        began = time.perf_counter()
        await self._client.approve(run)
        assert (await self._client.wait(run)).result() == "approved"
        return time.perf_counter() - began

    async def timers(self, count):
        due, left = datetime.fromtimestamp(time.time() + 2 + count / 1_000, UTC), iter(range(count))

        async def park():
            for _ in left:
                assert (await self._client.run("timer", {"at": due.isoformat()})).state == "waiting"

        await asyncio.gather(*(park() for _ in range(64)))
        assert datetime.now(UTC) < due, "parking took longer than the time allowed for it"
        await asyncio.sleep(due.timestamp() - time.time())
        while self._rig.sql("SELECT 1 FROM ripresa.waits LIMIT 1"):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        seconds = time.time() - due.timestamp()
        finished = (
            "SELECT count(*) FROM ripresa.runs WHERE outcome = 'succeeded' AND ended_at >= %s"
        )
        assert self._rig.sql(finished, due) == [(count,)]
        return {"": count / seconds}


def start(settings):
    rig = Rig(settings.database_url, Path(settings.folder))
    # The timers' pauses are short only to save time. They must park, as long ones would.
    author = rig.up(inline_delay_seconds=0.001)
    for flow in flows():
        author.save(flow)
    endpoint = rig.engines[0].address, agent_token(author)
    rig.callback(Process([sys.executable, "-m", "tests.benchmarks.agent", *endpoint]).kill)
    return rig, author.token


@contextlib.asynccontextmanager
async def contender(settings):
    # In a thread that lasts, as the services stop with the thread that started them.
    rig, token = await asyncio.to_thread(start, settings)
    kind = PlainClient if settings.variant == "plain" else ripresa.AsyncClient
    with rig:
        async with kind(rig.engines[0].address, token) as client:
            yield Contender(rig, client)


if __name__ == "__main__":
    contest.main(contender)
