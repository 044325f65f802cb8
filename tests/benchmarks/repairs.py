"""Runs a second that one client moves, retries and cancels in bulk."""

import asyncio
import time

import ripresa
from tests.support.flows import ask, assign, chain, end, listen

_AT_ONCE = 200


def measure(rig, scale):
    # With no worker, so that each figure is the call's own: a retried run is left due.
    engine, count = rig.engine(), int(5_000 * scale)
    client = rig.client(engine)

    def started(flow):
        async def start():
            async with ripresa.AsyncClient(engine.address, client.token) as python:
                runs = []
                for first in range(0, count, _AT_ONCE):
                    some = range(first, min(first + _AT_ONCE, count))
                    runs += await asyncio.gather(*(python.run(flow, {"n": n}) for n in some))
                return runs

        return asyncio.run(start())

    def rate(action, runs, holds, **options):
        began = time.perf_counter()
        results = action(runs, **options)
        seconds = time.perf_counter() - began
        assert sum(not each.error and holds(each) for each in results) == count
        return count / seconds

    total, mistake = assign(total="{{ input.n * 2 }}"), assign(net="{{ input.nett }}")
    client.save(chain("parked", total=total, check=ask(), done=end("{{ input.n }}")))
    client.save(chain("failed", total=total, net=mistake, go=listen()))
    parked, failed, mended = started("parked"), started("failed"), started("failed")
    client.save(chain("parked", total=total, check=ask(), done=end("{{ vars.total }}")))
    client.save(chain("failed", total=total, net=assign(net="{{ input.n }}"), go=listen()))

    with ripresa.Client(engine.address, client.token) as python:
        for name, action, runs, holds, options in (
            ("move, dry run", python.move_all, parked, lambda it: not it.moved, {"dry_run": True}),
            ("move", python.move_all, parked, lambda it: it.moved, {}),
            ("cancel", python.cancel_all, parked, lambda it: it.run.state == "cancelled", {}),
            ("retry", python.retry_all, failed, lambda it: it.run.state == "waiting", {}),
            (
                "move and retry",
                python.retry_all,
                mended,
                lambda it: it.run.version == 2,
                {"version": 2},
            ),
        ):
            yield f"{name}, runs a second", rate(action, runs, holds, **options)
