"""What applications do besides the contest's workloads, as rates with 64 callers."""

import itertools
from functools import partial

import uvloop

import ripresa
from tests.benchmarks.contest import closed
from tests.benchmarks.side_by_side import open_shop
from tests.support.flows import assign, chain, delay, end, graph, listen, post, trigger

ORDER = {
    "type": "object",
    "required": ["id", "lines"],
    "properties": {"id": {"type": "integer"}, "lines": {"type": "array"}},
}
LINES = [{"sku": f"part-{n}", "count": n, "price": 19.99} for n in range(20)]
FLOWS = [
    graph(
        "start>each each.body>line each.done>done",
        "order",
        start=trigger(input_schema=ORDER, key="order-{{ input.id }}"),
        each={"foreach": {"items": "input.lines", "collect": "vars.sum"}},
        line=assign(sum="{{ (item.count * item.price) | round(2) }}"),
        done=end("{{ steps.each.results | length }}"),
    ),
    chain("charge", call=post("/", connection="shop", body="{{ input }}"), done=end("charged")),
    chain("pay", start=trigger(key="{{ input }}"), paid=listen(), done=end("{{ steps.paid }}")),
    chain("nap", pause=delay("1d")),
    chain("listener", start=trigger(event="ordered")),
]


class Application:
    """Each method is one caller's turn, and checks its own result."""

    def __init__(self, client):
        self._client, self._ids = client, itertools.count()

    async def an_order_with_a_schema_a_key_labels_and_a_loop(self):
        order = {"id": next(self._ids), "lines": LINES}
        assert (await self._client.run("order", order, labels={"shop": "a"})).result() == 20

    async def an_effect_through_a_connection(self):
        assert (await self._client.run("charge", {"n": 1})).result() == "charged"

    async def a_run_that_is_signalled_by_its_key(self):
        run = await self._client.run("pay", next(self._ids))
        await self._client.signal(ripresa.Key("pay", run.key), "go", 7)
        assert (await self._client.wait(run)).result() == 7

    async def a_run_that_is_read_and_cancelled(self):
        run = await self._client.get_run(await self._client.run("nap"))
        assert (await self._client.cancel(run)).state == "cancelled"

    async def an_event(self):
        assert len((await self._client.fire("ordered", {"n": 1})).runs) == 1


def measure(rig, scale):
    author, shop = rig.up(), rig.enter_context(open_shop())
    credentials = {"authorization": "Bearer 0123456789abcdef"}
    author.manage("SaveConnection", name="shop", origin=shop.rstrip("/"), credentials=credentials)
    for flow in FLOWS:
        author.save(flow)

    async def rates():
        async with ripresa.AsyncClient(rig.engines[0].address, author.token) as client:
            application, found = Application(client), {}
            for name in (name for name in vars(Application) if not name.startswith("_")):
                load = partial(closed, getattr(application, name), 64)
                await load(scale)
                found[f"{name.replace('_', ' ')}, a second"], _ = await load(3 * scale)
            return found.items()

    yield from uvloop.run(rates())
