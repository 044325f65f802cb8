"""Absurd as a contender: its schema in the database, and worker processes that poll it."""

import asyncio
import contextlib
import itertools
import time
import uuid
from functools import partial

from absurd_sdk import AsyncAbsurd
from absurdctl import BUNDLED_SCHEMA_SQL

from tests.benchmarks import contest
from tests.benchmarks.peers import common

# Seconds between polls of an empty queue, for each worker. The eager one serves a lone caller.
POLLS = (0.001, 0.01, 0.01)
CONCURRENCY = 24

# The client's own wait polls for each task apart, and no sooner than after 50 ms.
ENDED = """
    SELECT task_id, completed_payload FROM absurd.t_default
    WHERE task_id = ANY(%s) AND state IN ('completed', 'failed', 'cancelled')"""
PARKED = """
    SELECT task_id, state FROM absurd.t_default
    WHERE task_id = ANY(%s) AND state NOT IN ('pending', 'running')"""
CONNECTED = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'"""
TIMERS = """
    SELECT count(*), extract(epoch FROM max(completed_at))::float
    FROM absurd.t_default JOIN absurd.r_default AS run USING (task_id)
    WHERE task_name = 'timer' AND run.state = %s"""


async def work(url, poll):
    app = AsyncAbsurd(url)

    @app.register_task("logic")
    async def logic(n, ctx):
        return common.compute(n)

    @app.register_task("effects")
    async def effects(shop, ctx):
        return [await ctx.step("order", partial(common.order, shop, n)) for n in range(3)]

    @app.register_task("commands")
    async def commands(n, ctx):
        for _ in range(3):
            n = await ctx.step("double", partial(common.double, n))
        return n

    # An event brings the child's result. A parent that polled for it would hold up its whole batch.
    @app.register_task("subflow")
    async def subflow(n, ctx):
        event = str(ctx.task_id)

        async def spawn():
            await app.spawn("child", [n, event], idempotency_key=event)

        await ctx.step("spawn", spawn)
        return await ctx.await_event(event)

    @app.register_task("child")
    async def child(parameters, ctx):
        n, event = parameters
        await ctx.emit_event(event, common.compute(n))

    @app.register_task("approval")
    async def approval(event, ctx):
        return await ctx.await_event(event)

    @app.register_task("timer")
    async def timer(due, ctx):
        await ctx.sleep_until("pause", due)

    await app.start_worker(concurrency=CONCURRENCY, poll_interval=poll)


class Contender:
    def __init__(self, connection, clients):
        self.callers = dict.fromkeys(["logic", "effects", "subflow", "approval", "timers"], 64)
        self.callers["commands"] = 64
        self._connection, self._clients = connection, itertools.cycle(clients)
        self._ended = common.Watch(connection, ENDED)
        self._parked = common.Watch(connection, PARKED)

    async def _spawn(self, name, parameters):
        return (await next(self._clients).spawn(name, parameters, queue="default"))["task_id"]

    async def logic(self):
        assert await self._ended(await self._spawn("logic", 1)) == 58

    async def effects(self, url):
        assert await self._ended(await self._spawn("effects", url)) == [200] * 3

    async def commands(self):
        assert await self._ended(await self._spawn("commands", 1)) == 8

    async def subflow(self):
        assert await self._ended(await self._spawn("subflow", 1)) == 58

    async def approval(self):
        event = uuid.uuid4().hex
        task = await self._spawn("approval", event)
        assert await self._parked(task) == "sleeping"
        began = time.perf_counter()
        await next(self._clients).emit_event(event, "approved")
        assert await self._ended(task) == "approved"
        return time.perf_counter() - began

    async def timers(self, count):
        due = time.time() + 4 + count / 250

        async def tally(state):
            return (await common.rows(self._connection, TIMERS, state))[0]

        async def parked():
            return (await tally("sleeping"))[0]

        await common.repeat(count, lambda: self._spawn("timer", due), 8)
        await common.until_parked(count, parked, due)
        # The end is read from its own records, so the polls can be rare.
        while await parked() or (await tally("running"))[0]:  # noqa: ASYNC110
            await asyncio.sleep(1)
        completed, last = await tally("completed")
        assert completed == count
        return {"": count / (last - due)}


@contextlib.asynccontextmanager
async def contender(settings):
    url = settings.database_url
    async with common.Services(settings.folder) as services:
        # Several connections, so that the callers' commits can share a sync of the log.
        connection, *others = [
            await services.enter_async_context(await common.connect(url)) for _ in range(5)
        ]
        # What `absurdctl init` applies, without its need for psql.
        await connection.execute(BUNDLED_SCHEMA_SQL)
        await AsyncAbsurd(connection).create_queue()
        for index, poll in enumerate(POLLS):
            services.start_function(f"absurd{index}", __spec__.name, "work", url, poll)

        async def all_polling():
            assert await common.rows(connection, CONNECTED) == [(len(others) + 1 + len(POLLS),)]

        await services.once_up(all_polling)
        yield Contender(connection, [AsyncAbsurd(each) for each in others])


if __name__ == "__main__":
    contest.main(contender)
