"""Two engines, two workers, two agents and a PostgreSQL, and the ways to break them."""

import asyncio
import contextlib
import random
import signal
import sys
import time
from typing import NamedTuple

from ripresa_cli.local.postgres import private_postgres
from ripresa_cli.local.processes import Process
from tests.chaos import checker, sagas, workload
from tests.chaos.payments import Payments
from tests.support.calling_in import agent_token
from tests.support.mock import Answer, Mock
from tests.support.rig import Rig
from tests.support.shell import ROOT

CALLERS_PER_ROOT = 6


class Fault(NamedTuple):
    name: str
    start: float
    end: float


class Storm:
    def __init__(self, rig, postgres, server, chance):
        self._rig, self._postgres, self._server, self._chance = rig, postgres, server, chance
        self.proxies = [rig.proxy() for _ in range(4)]
        self.agents, self.faults = [], []

    async def strike(self, name):
        start = time.monotonic()
        await getattr(self, name)()
        self.faults.append(Fault(name, start, time.monotonic()))

    def revive(self):
        for service in self._rig.engines + self._rig.workers + self.agents:
            if not service.alive:
                service.start()

    async def kill_engine(self):
        self._chance.choice(self._rig.engines).kill()

    async def kill_worker(self):
        self._chance.choice(self._rig.workers).kill()

    async def kill_agent(self):
        self._chance.choice(self.agents).kill()

    async def drain_engine(self):
        await asyncio.to_thread(self._chance.choice(self._rig.engines).stop)

    async def pause_engine(self):
        """Until the other has taken over one of its effects: the worst moment for it to wake."""
        calls = self._server.calls
        with _paused(self._chance.choice(self._rig.engines)):
            await asyncio.sleep(0.1)
            seen, lately = len(calls), {call.key for call in calls[-500:]}
            for _ in range(500):
                await asyncio.sleep(0.01)
                if any(call.key in lately for call in calls[seen:]):
                    return

    async def pause_worker(self):
        with _paused(self._chance.choice(self._rig.workers)):
            await asyncio.sleep(self._chance.uniform(0.5, 3))

    async def restart_postgres(self):
        # The second is a crash: no checkpoint, and recovery from the WAL.
        self._postgres.process.signal(self._chance.choice([signal.SIGINT, signal.SIGQUIT]))
        while self._postgres.process.alive:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        await asyncio.sleep(self._chance.uniform(0, 3))
        self._postgres.process.start()
        await asyncio.to_thread(self._postgres.wait_until_ready)

    async def cut_connections(self):
        (proxy := self._chance.choice(self.proxies)).go_down()
        await asyncio.sleep(self._chance.uniform(0, 3))
        proxy.come_back()

    async def drop_acknowledgements(self):
        for pattern in (
            b'"number":',
            b'"number":',
            b'"vote_id"',
            b'"full_organisations"',
            b"COMMIT",
        ):
            self._chance.choice(self.proxies[:2]).deafen(pattern)
        await asyncio.sleep(1)


FAULTS = [
    *["kill_engine", "pause_engine", "restart_postgres", "drop_acknowledgements"],
    *["kill_worker", "pause_worker", "cut_connections", "drain_engine", "kill_agent"],
]


@contextlib.contextmanager
def _paused(service):
    service.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        service.signal(signal.SIGCONT)


def play(
    folder,
    *,
    seed,
    runs,
    faults,
    kinds=FAULTS,
    roots=workload.ROOTS,
    patience=90,
    **engine_settings,
):
    """Returns the violations, and a line that says what was done."""
    chance, slowness = random.Random(seed), random.Random(seed)
    with private_postgres(folder) as postgres, Rig(postgres.url, folder) as rig, Mock() as mock:
        server = mock.endpoint(lambda _: time.sleep(slowness.uniform(0.05, 0.25)) or Answer())
        payments, ledger = Payments(seed), sagas.Ledger(seed)
        storm = Storm(rig, postgres, server, chance)
        flows = workload.flows(server.url, mock.endpoint(payments.answer).url)
        flows |= workload.branching_flows(server.url)
        rig.settings |= {"claim_seconds": 2, "retry_base_seconds": 0.2, "inline_delay_seconds": 0.2}
        for near, far in zip(storm.proxies[:2], storm.proxies[2:], strict=True):
            rig.worker(rig.engine(database_url=near.url, **engine_settings), database_url=far.url)
        tokens = [rig.token("ada"), rig.token("bob")]
        token = agent_token(rig.client(token=tokens[0]))
        for engine in rig.engines if "commands" in roots else ():
            command = [sys.executable, "-m", "tests.chaos.agent", engine.address, token, server.url]
            storm.agents.append(agent := Process(command, cwd=ROOT))
            rig.callback(agent.kill)
        for flow in (*flows.values(), *sagas.flows(mock.endpoint(ledger.answer).url)):
            rig.client(token=tokens[0]).save(flow)
        plan = [kinds[index % len(kinds)] for index in range(faults)]
        chance.shuffle(plan)
        accepted = asyncio.run(_rage(rig, storm, tokens, chance, runs, plan, roots, patience))
        calls = server.calls
        with rig.connect(autocommit=True) as connection:
            violations = checker.check(
                connection, flows, accepted, calls, payments.by_run, storm.faults, roots
            )
            violations += sagas.check(connection, ledger, accepted, storm.faults)
        repeats = len(calls) - len({call.key for call in calls})
        done = f"{len(accepted.runs):,} runs, {len(storm.faults)} faults, {len(calls):,} effects"
        retried = f"{len(payments.by_run):,} payments, {accepted.retries:,} retries by an operator"
        undos = sum(len(order["undo"]) for order in ledger.entries.values())
        undone = f"{len(ledger.entries):,} orders, {undos:,} undos, {len(accepted.moves):,} moves"
        return violations, f"seed {seed}: {done}, of which {repeats:,} repeats; {retried}; {undone}"


async def _rage(rig, storm, tokens, chance, runs, plan, roots, patience):
    async def supervise():
        while True:
            storm.revive()
            await asyncio.sleep(0.3)

    async with asyncio.TaskGroup() as tasks:
        supervisor = tasks.create_task(supervise())
        callers = CALLERS_PER_ROOT * len(roots)
        load = workload.load(
            rig.engines, tokens, chance, callers, roots=roots, runs=runs, patience=patience
        )
        async with load as accepted:
            await asyncio.sleep(2)
            for name in plan:
                await storm.strike(name)
                await asyncio.sleep(chance.uniform(1, 3))
        supervisor.cancel()
    return accepted
