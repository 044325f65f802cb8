"""Ripresa as a contender, through its async client. The other variants:

plain           one RPC a call
h2load          the neutral caller
two processes   the neutral caller, and an engine with `--processes 2`
approvers       approvals that are mailed, and approvals that any of 50 members can decide
"""

import asyncio
import contextlib
import itertools
import json
import re
import sys
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psutil
from aiosmtpd.smtp import SMTP

import ripresa
from ripresa.v1.engine_service_pb2 import RunRequest
from ripresa_cli.local.processes import Process, free_port
from tests.benchmarks import contest, h2load
from tests.support.calling_in import agent_token
from tests.support.flows import act, ask, assign, call, chain, end, graph, post
from tests.support.rig import Rig
from tests.support.waiting import until

_BY_H2LOAD = ("h2load", "two processes")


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
        _approval_flow("approval"),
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


def _approval_flow(name):
    return chain(name, q=ask("Order {{ input.n }}"), done=end("{{ steps.q.outcome }}"))


class PlainClient(ripresa.AsyncClient):
    """What a generated client in another language does."""

    def _call_with_retries(self, request):
        return self._send(request)


async def _decide(client, run):
    """Gives the seconds from the decision to the run's end."""
    assert run.state == "waiting"
    began = time.perf_counter()
    await client.approve(run)
    assert (await client.wait(run)).result() == "approved"
    return time.perf_counter() - began


class Contender:
    def __init__(self, rig, client):
        self.callers = dict.fromkeys(["logic", "effects", "subflow", "approval", "timers"], 64)
        self.callers |= {"fan-out": 1, "commands": 256}
        self._rig, self._client = rig, client

    async def finished(self):
        query = """
            SELECT replace(flow, '_', ' '), count(*) FROM ripresa.runs
            WHERE outcome = 'succeeded' AND parent_run_id IS NULL GROUP BY flow"""
        return dict(self._rig.sql(query))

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
        return await _decide(self._client, await self._client.run("approval", {"n": 1}))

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


class ByH2load(Contender):
    def __init__(self, rig, token):
        super().__init__(rig, None)
        self.callers, self._token = contest.BY_H2LOAD, token

    def request(self, name, url):
        input = json.dumps({"url": url} if name == "effects" else {"n": 1})
        message = RunRequest(flow=name, input_json=input).SerializeToString()
        return h2load.Request(
            f"http://{self._rig.engines[0].address}/ripresa.v1.EngineService/Run",
            {
                "content-type": "application/grpc",
                "te": "trailers",
                "authorization": f"Bearer {self._token}",
            },
            # gRPC's frame: not compressed, and the length.
            b"\0" + len(message).to_bytes(4) + message,
        )


class WithApprovers(Contender):
    """It is also the mail server, since an approver decides only once the mail has come."""

    def __init__(self, rig, mailed, one_of_50):
        super().__init__(rig, None)
        self.callers = {"approval with mail": 64, "approval by one of 50": 64}
        self._mailed, self._one_of_50 = mailed, one_of_50
        self._orders, self._mails = itertools.count(), {}

    async def approval_with_mail(self):
        mail = self._mails[order := next(self._orders)] = asyncio.Event()
        run = await self._mailed.run("approval_with_mail", {"n": order})
        await asyncio.wait_for(mail.wait(), 60)
        return await _decide(self._mailed, run)

    async def approval_by_one_of_50(self):
        run = await self._one_of_50.run("approval_by_one_of_50", {"n": 1})
        return await _decide(self._one_of_50, run)

    async def handle_DATA(self, server, session, envelope):
        self._mails[int(re.search(rb"Order (\d+)", envelope.content)[1])].set()
        return "250 OK"


def start(rig, variant):
    """Gives the token to call with."""
    processes = 2 if variant == "two processes" else 1
    # The timers' pauses are short only to save time. They must park, as long ones would.
    author = rig.up(inline_delay_seconds=0.001, processes=processes)
    for flow in flows():
        author.save(flow)
    if processes > 1:
        until(lambda: _listeners(rig.engines[0]) == processes)
    if variant not in _BY_H2LOAD:
        endpoint = rig.engines[0].address, agent_token(author)
        rig.callback(Process([sys.executable, "-m", "tests.benchmarks.agent", *endpoint]).kill)
    return author.token


def _listeners(engine):
    sockets = (each.net_connections() for each in psutil.Process(engine.pid).children())
    return sum(any(each.status == psutil.CONN_LISTEN for each in own) for own in sockets)


def start_with_approvers(rig, smtp_port):
    """Gives the tokens of an approver who gets mail, and of one of 50 in another organisation."""
    mail = {"smtp_url": f"smtp://127.0.0.1:{smtp_port}", "mail_from": "ripresa@example.com"}
    one_of_50 = rig.up(**mail, console_url="https://example.com")
    for n in range(49):
        one_of_50.manage("SaveMember", member={"name": f"member{n}", "roles": ["ROLE_APPROVER"]})
    one_of_50.save(_approval_flow("approval_by_one_of_50"))
    mailed = rig.client(organisation="mailed", email="ada@example.com")
    mailed.save(_approval_flow("approval_with_mail"))
    return mailed.token, one_of_50.token


@contextlib.asynccontextmanager
async def contender(settings):
    variant = settings.variant
    async with contextlib.AsyncExitStack() as stack:
        # In threads that last, as the services stop with the thread that started them.
        rig = await asyncio.to_thread(Rig, settings.database_url, Path(settings.folder))
        stack.enter_context(rig)

        def connect(token):
            kind = PlainClient if variant == "plain" else ripresa.AsyncClient
            return stack.enter_async_context(kind(rig.engines[0].address, token))

        if variant == "approvers":
            tokens = await asyncio.to_thread(start_with_approvers, rig, port := free_port())
            it = WithApprovers(rig, *[await connect(token) for token in tokens])
            session = partial(SMTP, it, hostname="localhost")
            server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", port)
            stack.callback(server.close)
            yield it
        elif variant in _BY_H2LOAD:
            yield ByH2load(rig, await asyncio.to_thread(start, rig, variant))
        else:
            yield Contender(rig, await connect(await asyncio.to_thread(start, rig, variant)))


if __name__ == "__main__":
    contest.main(contender)
