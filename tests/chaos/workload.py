"""The flows, and a caller who sees one run through."""

import asyncio
import contextlib
import random
from dataclasses import dataclass, field
from functools import partial

import ripresa
from ripresa.v1.run_service_pb2 import GetRunRequest
from tests.chaos import sagas
from tests.chaos.payments import TIMEOUT_SECONDS
from tests.support.flows import act, ask, call, chain, delay, end, graph, listen, log, post

SIGNALS = [1, 2]
# Large enough to be stored apart from the continuation.
INPUTS = {"large": {"rows": [{"n": n, "text": str(n) * 20_000} for n in range(4)]}}


# By flow, how many of its branches must win.
RACES = {"race": 1, "best-two": 2}
FAN_OUT_APPROVALS = 2


def _effect(url, name, item=0, **fields):
    """Its body names the visit, and holds a time that a careless repeat would change."""
    body = {"run": "{{ run.id }}", "node": name, "item": item, "at": "{{ now }}"}
    # Retried, since a pause can outlast a connection that is kept alive.
    return post(url, body=body, retry={"attempts": 5, "backoff": "50ms"}, **fields)


def _command(name, item=0, **fields):
    """Its agent posts the arguments, so the same checks hold for it as for an effect."""
    return act(arguments=_effect("", name, item)["http"]["body"], **fields)


def flows(url, payments_url):
    """Those whose steps always come in one order."""
    effect = partial(_effect, url)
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
                a=effect("a", "{{ index }}"),
                pause=delay("{{ item }}"),
                done=end("{{ steps.each.results }}"),
            ),
            graph(
                "start>each each.body>a a>pause each.done>done",
                "large",
                each={"foreach": {"items": "input.rows", "collect": "item.text[-3:]"}},
                a=effect("a", "{{ index }}"),
                pause=delay("{{ 0.3 * (index % 2) }}"),
                done=end("{{ steps.each.results }}"),
            ),
            graph(
                "start>a a>once once>each once.error>unsure each.body>c each.done>done",
                "commands",
                a=_command("a"),
                once=_command("once", at_most_once=True),
                each={"foreach": {"items": "[1, 2, 3]", "concurrency": 3, "collect": "item"}},
                c=_command("c", "{{ index }}"),
                done=end("{{ steps.each.results }}"),
                unsure=end("{{ steps.once.error.reason }}"),
            ),
            chain("approval", a=effect("a"), q=ask(quorum=2), b=effect("b"), done=votes),
            graph(
                "start>each each.body>go go>a each.done>done",
                "signals",
                each={"foreach": {"items": str(SIGNALS), "collect": "steps.go"}},
                go=listen(),
                a=effect("a", "{{ index }}"),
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


def branching_flows(url):
    effect = partial(_effect, url)
    fan_out = graph(
        "start>fork fork.done>done"
        " fork.branch>asks asks.body>q q.approved>b"
        " fork.branch>each each.body>a a>once once.error>unsure"
        " fork.branch>subs subs.body>sub",
        "fan-out",
        fork={"parallel": {}},
        asks={"foreach": {"items": str([0] * FAN_OUT_APPROVALS), "concurrency": 2}},
        q=ask(),
        b=effect("b", "{{ index }}"),
        each={"foreach": {"items": "[5, 4, 3, 2, 1]", "concurrency": 3, "collect": "item"}},
        a=effect("a", "{{ index }}"),
        once=effect("once", "{{ index }}", at_most_once=True),
        unsure=log(),
        subs={"foreach": {"items": "['quick', 'loop']", "concurrency": 2, "collect": "steps.sub"}},
        sub=call("{{ item }}"),
        done=end("{{ [steps.each.results, steps.subs.results] }}"),
    )

    def race(name, need):
        # Nobody votes and the child never ends, so those two branches always have to be stopped.
        return graph(
            "start>race race.done>c c>done"
            " race.branch>q q.approved>never"
            " race.branch>sub sub>never_either"
            " race.branch>a a>b b>a_won"
            " race.branch>pause pause>pause_won"
            " race.branch>go go>go_won",
            name,
            race={"parallel": {"need": need}},
            q=ask(),
            never=effect("never"),
            sub=call("forever"),
            never_either=effect("never"),
            a=effect("a"),
            b=effect("b"),
            # Short in half of the runs, so that each branch wins some however busy the machine is.
            pause=delay("{{ 0.3 if run.id[-1] < '8' else 2 }}"),
            go=listen(),
            **{f"{first}_won": log() for first in ("a", "pause", "go")},
            c=effect("c"),
            done=end("{{ steps.race.finished }}"),
        )

    return {"fan-out": fan_out} | {name: race(name, need) for name, need in RACES.items()}


ROOTS = [
    "effects",
    "effects",
    "commands",
    "loop",
    "large",
    "approval",
    "signals",
    "parent",
    "cancelled",
    "payment",
    "checkout",
    "fan-out",
    *RACES,
    *sagas.ROOTS,
]


@dataclass
class Accepted:
    """What the engines have said yes to."""

    runs: dict = field(default_factory=dict)
    votes: list = field(default_factory=list)
    moves: set = field(default_factory=set)
    retries: int = 0


@contextlib.asynccontextmanager
async def load(
    engines,
    tokens,
    chance,
    callers,
    *,
    roots=ROOTS,
    runs=0,
    patience=90,
    client_type=ripresa.AsyncClient,
):
    """Keeps the callers starting runs until the block is left and `runs` have been started.

    Then it waits for those runs. A run that is stuck is left for the checker to find.
    """
    accepted, is_over = Accepted(), asyncio.Event()
    clients = [
        [client_type(engine.address, token, patience=120) for token in tokens] for engine in engines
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
    run = await ada.run(flow, INPUTS.get(flow, {}), version=1, detach=flow != "approval")
    accepted.runs[run.id] = flow
    if flow in sagas.ROOTS:
        return await sagas.see_through(run, lambda: chance.choice(clients)[0], chance, accepted)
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
    elif flow == "fan-out":
        await _vote_beside_effects(run, ada, accepted)
    elif flow in RACES:
        await asyncio.sleep(chance.random() * 1.5)
        with contextlib.suppress(ripresa.Conflict):  # The run may have ended without it.
            await chance.choice(clients)[0].signal(run, "go")
    elif flow == "cancelled":
        await asyncio.sleep(chance.random() * 0.3)
        await chance.choice(clients)[0].cancel(run)
    return await _operate(run, clients, chance, accepted)


async def _vote_beside_effects(run, ada, accepted):
    """Votes as soon as the approvals are open, while the other branches have effects in flight."""
    approvals = []
    while len(approvals) < FAN_OUT_APPROVALS:
        await asyncio.sleep(0.1)
        waits = (await ada.call(GetRunRequest(run_id=run.id))).run.waits
        approvals = [wait.approval_id for wait in waits if wait.approval_id]
    for approval_id in approvals:
        await ada.approve(approval_id)
        accepted.votes.append((approval_id, "ada"))


async def _operate(run, clients, chance, accepted):
    """An operator who retries whatever fails, and never asks for a fresh key."""
    while (await chance.choice(clients)[0].wait(run)).state == "failed":
        await asyncio.sleep(chance.random() * 0.3)
        # A call whose answer was lost may land just before the next.
        with contextlib.suppress(ripresa.Unavailable, ripresa.Conflict):
            await chance.choice(clients)[0].retry(run)
            accepted.retries += 1
