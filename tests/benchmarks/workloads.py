"""One run of each workload, with its result checked."""

import asyncio
import time
import uuid
from datetime import UTC, datetime

from ripresa.v1.approval_service_pb2 import DECISION_APPROVE, DecideRequest
from ripresa.v1.approval_service_pb2_grpc import ApprovalServiceStub
from ripresa.v1.engine_service_pb2 import RunRequest
from ripresa.v1.engine_service_pb2_grpc import EngineServiceStub
from ripresa.v1.run_pb2 import RUN_STATE_SUCCEEDED, RUN_STATE_WAITING
from ripresa.v1.run_service_pb2 import WaitRunRequest
from ripresa.v1.run_service_pb2_grpc import RunServiceStub
from tests.support.flows import ask, assign, chain, end, graph, post


def flows(shop):
    nodes, wires = {}, ["start>set0"]
    for index in range(5):
        before = "vars.n" if index else "input.n"
        nodes[f"set{index}"] = assign(n=f"{{{{ {before} * 2 + {index} }}}}")
        nodes[f"if{index}"] = {"condition": {"when": "vars.n > 0"}}
        wires += [f"set{index}>if{index}", f"if{index}.then>set{index + 1}"]
    calls = {f"call{n}": post(shop, body={"n": "{{ input.n }}"}) for n in range(3)}
    return [
        graph(" ".join(wires[:-1]), "logic", **nodes),
        chain("effects", **calls, done=end("{{ steps.call2.status }}")),
        chain("approval", q=ask("Order {{ input.n }}"), done=end("{{ steps.q.outcome }}")),
        chain("timer", pause={"delay": {"until": "{{ input.at }}"}}),
    ]


class Workloads:
    """Each returns the seconds that count as its latency."""

    def __init__(self, channel, token):
        self._engine, self._runs = EngineServiceStub(channel), RunServiceStub(channel)
        self._approvals = ApprovalServiceStub(channel)
        self._options = {"metadata": [("authorization", f"Bearer {token}")]}

    async def logic(self):
        return await self._at_once("logic", '{"n":58}')

    async def effects(self):
        return await self._at_once("effects", "200")

    async def approval(self):
        run = await self._start("approval")
        assert run.state == RUN_STATE_WAITING
        began = time.perf_counter()
        decision = DecideRequest(approval_id=run.waiting.approval_id, decision=DECISION_APPROVE)
        await self._approvals.Decide(decision, **self._options)
        assert (await self._wait(run)).output_json == '"approved"'
        return time.perf_counter() - began

    async def timers(self, count, rig):
        """Parks `count` runs until one instant, and returns the rate at which they finish."""
        due = datetime.fromtimestamp(time.time() + 1 + count / 1_500, UTC)
        left, runs = iter(range(count)), []

        async def park():
            for _ in left:
                runs.append(await self._start("timer", f'{{"at": "{due.isoformat()}"}}'))

        await asyncio.gather(*(park() for _ in range(64)))
        assert {run.state for run in runs} == {RUN_STATE_WAITING}
        assert datetime.now(UTC) < due, "parking took longer than the time allowed for it"
        await asyncio.sleep(due.timestamp() - time.time())
        while rig.sql("SELECT 1 FROM ripresa.waits LIMIT 1"):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        seconds = time.time() - due.timestamp()
        finished = (
            "SELECT count(*) FROM ripresa.runs WHERE outcome = 'succeeded' AND ended_at >= %s"
        )
        assert rig.sql(finished, due) == [(count,)]
        return count / seconds

    async def _at_once(self, flow, expected):
        began = time.perf_counter()
        run = await self._start(flow)
        assert (run.state, run.output_json) == (RUN_STATE_SUCCEEDED, expected), run
        return time.perf_counter() - began

    async def _start(self, flow, input='{"n": 1}'):
        request = RunRequest(flow=flow, input_json=input, request_id=uuid.uuid4().hex)
        return (await self._engine.Run(request, **self._options)).run

    async def _wait(self, run):
        return (await self._runs.WaitRun(WaitRunRequest(run_id=run.id), **self._options)).run
