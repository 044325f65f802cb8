"""Signed deliveries over HTTP, each answered once it is committed. The aim is 1,000 a second."""

import asyncio
import hmac
import json
import statistics
import time

import aiohttp
import psutil
import uvloop

from tests.benchmarks.timing import cpu_seconds
from tests.support.flows import chain, end, listen, trigger
from tests.support.senders import SECRET, save_webhook

SENDERS = 64
KEY = "{{ input.invoice }}"


def measure(rig, scale):
    client, count = rig.up(), max(int(10_000 * scale), 20)
    others = set(psutil.Process().children())
    url = rig.console(webhooks_only="true") + save_webhook(client, "stripe")
    [console] = set(psutil.Process().children()) - others
    paid = {"event": "psp", "when": "event.type == 'paid'", "key": KEY, "name": "paid"}
    start = trigger(event="psp", when="event.type == 'created'", key=KEY, signals=[paid])
    client.save(chain("invoice", start=start, paid=listen("paid")))
    client.save(chain("note", start=trigger(event="psp", when="event.type == 'note'"), done=end(1)))
    uvloop.run(send_all(url, "warm-up", SENDERS, "unmatched"))
    for name, type, reply, secret in (
        ("that start a run", "note", "accepted", SECRET),
        ("that are repeats", "note", "repeated", SECRET),
        ("that start a run which waits", "created", "accepted", SECRET),
        ("that signal a run", "paid", "accepted", SECRET),
        ("that are forged", "note", "signature_invalid", "a guess"),
    ):
        pids = (rig.engines[0].pid, console.pid)
        began, before = time.perf_counter(), list(map(cpu_seconds, pids))
        taken = uvloop.run(send_all(url, type, count, reply, secret))
        yield f"deliveries {name}, a second", count / (time.perf_counter() - began)
        yield "  their 99th percentile, ms", 1e3 * statistics.quantiles(taken, n=100)[-1]
        for who, pid, earlier in zip(("engine", "console"), pids, before, strict=True):
            yield f"  the {who}'s CPU for each, µs", 1e6 * (cpu_seconds(pid) - earlier) / count
    assert (rig.count("runs"), rig.count("signals")) == (2 * count, count)


async def send_all(url, type, count, reply, secret=SECRET):
    """The seconds that each took."""
    numbers, taken = iter(range(count)), []

    async def send(session):
        for n in numbers:
            event = {"id": f"{type}-{n}", "type": type, "invoice": n, "lines": ["x" * 90] * 10}
            body, at = json.dumps(event).encode(), int(time.time())
            signature = hmac.digest(secret.encode(), b"%d.%b" % (at, body), "sha256").hex()
            headers, began = {"stripe-signature": f"t={at},v1={signature}"}, time.perf_counter()
            async with session.post(url, data=body, headers=headers) as response:
                assert await response.text() == reply
            taken.append(time.perf_counter() - began)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(send(session) for _ in range(SENDERS)))
    return taken
