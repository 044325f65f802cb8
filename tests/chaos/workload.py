"""The flows, and a caller who sees one run through."""

import asyncio
import contextlib
import random
from dataclasses import dataclass, field

import ripresa
from tests.chaos.payments import TIMEOUT_SECONDS
from tests.support.flows import ask, call, chain, delay, end, graph, listen, post

SIGNALS = [1, 2]
# Large enough to be stored apart from the continuation.
INPUTS = {"large": {"rows": [{"n": n, "text": str(n) * 20_000} for n in range(4)]}}


def flows(url, payments_url):
    def effect(name, **fields):
        # Retried, since a pause can outlast a connection that is kept alive.
        retry = {"attempts": 5, "backoff": "50ms"}
        return post(url, body={"run": "{{ run.id }}", "node": name}, retry=retry, **fields)

    votes = end("{{ steps.q.decisions | map('member') | sort }}")
    return {
        each.name: each
        for each in [
            graph(
                "start>a a>once once>c once.error>unsure c>done",
                "effects",
                a=effect("a"),
                once=effect("once", at_most_once=True),
                c=effect("c"),
                done=end("done"),
                unsure=end("{{ steps.once.error.reason }}"),
            ),
            graph(
                "start>each each.body>a a>pause each.done>done",
                "loop",
                each={"foreach": {"items": "[0.05, 0.3]", "collect": "index"}},
                a=effect("a"),
                pause=delay("{{ item }}"),
                done=end("{{ steps.each.results }}"),
            ),
            graph(
                "start>each each.body>a a>pause each.done>done",
                "large",
                each={"foreach": {"items": "input.rows", "collect": "item.text[-3:]"}},
                a=effect("a"),
                pause=delay("{{ 0.3 * (index % 2) }}"),
                done=end("{{ steps.each.results }}"),
            ),
            chain("approval", a=effect("a"), q=ask(quorum=2), b=effect("b"), done=votes),
            graph(
                "start>each each.body>go go>a each.done>done",
                "signals",
                each={"foreach": {"items": str(SIGNALS), "collect": "steps.go"}},
                go=listen(),
                a=effect("a"),
                done=end("{{ steps.each.results }}"),
            ),
            chain(
                "parent",
                inline=call("quick"),
                parked=call("loop"),
                b=effect("b"),
                done=end("{{ steps.parked }}"),
            ),
            chain(
                "payment",
                a=effect("a"),
                pay=post(
                    payments_url,
                    body={"run": "{{ run.id }}", "at": "{{ now }}"},
                    timeout=f"{TIMEOUT_SECONDS}s",
                    retry={"attempts": 2, "backoff": "50ms"},
                ),
                b=effect("b"),
            ),
            chain("checkout", pay=call("payment"), b=effect("b")),
            chain("quick", a=effect("a")),
            chain("cancelled", sub=call("forever"), b=effect("never")),
            chain("forever", a=effect("a"), go=listen(), b=effect("never")),
        ]
    }


ROOTS = [
    "effects",
    "effects",
    "loop",
    "large",
    "approval",
    "signals",
    "parent",
    "cancelled",
    "payment",
    "checkout",
]


@dataclass
class Accepted:
    """What the engines have said yes to."""

    runs: dict = field(default_factory=dict)
    votes: list = field(default_factory=list)
    retries: int = 0


@contextlib.asynccontextmanager
async def load(engines, tokens, chance, callers, *, roots=ROOTS, runs=0, patience=90):
    """Keeps the callers starting runs until the block is left and `runs` have been started.

    Then it waits for those runs. A run that is stuck is left for the checker to find.
    """
    accepted, is_over = Accepted(), asyncio.Event()
    clients = [
        [ripresa.AsyncClient(engine.address, token, patience=120) for token in tokens]
        for engine in engines
    ]

    async def caller(number, own):
        await see_through(roots[number % len(roots)], clients, own, accepted)
        while not is_over.is_set() or len(accepted.runs) < runs:
            await see_through(own.choice(roots), clients, own, accepted)

    tasks = [asyncio.create_task(caller(n, random.Random(chance.random()))) for n in range(callers)]
    try:
        yield accepted
        is_over.set()
        while True:
            started = len(accepted.runs)
            _, busy = await asyncio.wait(tasks, timeout=patience)
            if not busy or len(accepted.runs) == started:
                break
    finally:
        for task in tasks:
            if not task.cancel():
                task.result()
        for client in (each for pair in clients for each in pair):
            await client.close()


async def see_through(flow, clients, chance, accepted):
    """`clients` holds, for each engine, a client for each of two members."""
    ada, bob = chance.choice(clients)
    run = await ada.run(flow, INPUTS.get(flow, {}), detach=flow != "approval")
    accepted.runs[run.id] = flow
    if flow == "approval":
        while not (run.waiting and run.waiting.approval_id):
            await asyncio.sleep(0.1)
            run = await ada.get_run(run)
        for name, client in (("ada", ada), ("bob", bob)):
            await client.approve(run)
            accepted.votes.append((run.waiting.approval_id, name))
    elif flow == "signals":
        for payload in SIGNALS:
            await asyncio.sleep(chance.random() * 0.3)
            await chance.choice(clients)[0].signal(run, "go", payload)
    elif flow == "cancelled":
        await asyncio.sleep(chance.random() * 0.3)
        await chance.choice(clients)[0].cancel(run)
    await _operate(run, clients, chance, accepted)


async def _operate(run, clients, chance, accepted):
    """An operator who retries whatever fails, and never asks for a fresh key."""
    while (await chance.choice(clients)[0].wait(run)).state == "failed":
        await asyncio.sleep(chance.random() * 0.3)
        # A call whose answer was lost may land just before the next.
        with contextlib.suppress(ripresa.Unavailable, ripresa.Conflict):
            await chance.choice(clients)[0].retry(run)
            accepted.retries += 1
