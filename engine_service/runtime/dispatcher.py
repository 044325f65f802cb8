"""Where commands meet the agents that call in for them.

All that counts is in the table of commands, so an agent may take a command from one engine and
finish it at another. What this module keeps in memory only saves time: it wakes the agents that
wait here for a command, and the runs that wait here for an answer. For what happens at other
engines it polls, and only while someone waits.

A quick command's result need not be stored in its row, as the run's next commit deletes that row
and holds the result itself. So a run that waits here gets the result at once, and the agent is
answered after that commit.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field

from engine_service.core.faults import Fault, short_name
from engine_service.logs import log
from engine_service.runtime.background.hints import Hints
from engine_service.runtime.clock import Clock
from engine_service.store.commands import (
    MOST_LAPSES_AT_ONCE,
    AgentPool,
    Commands,
    HandOut,
    Renewal,
    Result,
    Verdict,
)
from engine_service.store.database import Unavailable
from engine_service.telemetry import Metrics
from ripresa.v1.reason_pb2 import Reason

POLL_SECONDS = 0.05
# If the run has not committed a result by then, it is stored in its command's row after all.
_SECONDS_TO_COMMIT = 0.2
_NO_KEY = "no key in this engine's RIPRESA_SECRET_KEYS can decrypt a command"


@dataclass(slots=True)
class _Agents:
    """Those of one connection that call this engine."""

    # Only the first in line asks the database.
    line: asyncio.Lock = field(default_factory=asyncio.Lock)
    may_have_command: asyncio.Event = field(default_factory=asyncio.Event)
    waiting: int = 0
    # When this engine last stored that they are there.
    noted_at: float = float("-inf")
    has_renewed: bool = False
    lacks_key: bool = False


@dataclass(slots=True)
class _Listener:
    run_id: str
    # Gets the result, or `None` if the command has ended in another way or at another engine.
    ended: asyncio.Future[Result | None]
    since: float
    pool: AgentPool
    # Set if this engine hands the command out: the number of that hand-out, and a time before
    # which it can neither lapse nor time out.
    hand_outs: int = 0
    good_until: float = float("-inf")

    def takes(self, result: Result) -> bool:
        """Whether the store would surely take this result, so that it need not be asked."""
        return (
            (result.organisation_id, result.connection) == self.pool
            and (result.run_id, result.hand_outs) == (self.run_id, self.hand_outs)
            and result.state == "succeeded"
            and time.monotonic() < self.good_until
        )


class Dispatcher:
    def __init__(self, commands: Commands, clock: Clock, hints: Hints, metrics: Metrics) -> None:
        self._commands, self._clock, self._hints, self._metrics = commands, clock, hints, metrics
        self._lease = commands.lease.total_seconds()
        self.lapse_every = self._lease / 10
        self._agents = defaultdict[AgentPool, _Agents](_Agents)
        # By the id of their command.
        self._listeners: dict[str, _Listener] = {}
        # By the id of a command whose run has its result: what to call once it has committed that.
        self._uncommitted: dict[str, Callable[[str], None]] = {}
        self._someone_waits = asyncio.Event()
        self._is_closed = False
        self._in_reach_since = self._lapsed_at = time.monotonic()

    # For agents

    async def take(
        self, pool: AgentPool, most: int, seconds: float, check_token: Callable[[], Awaitable[None]]
    ) -> list[HandOut]:
        """Waits up to `seconds` for a command. A statement that is under way is never cut short."""
        give_up = time.monotonic() + seconds
        agents = self._agents[pool]

        async def take_as_first_in_line() -> list[HandOut]:
            while not self._is_closed:
                await check_token()
                agents.may_have_command.clear()
                if taken := await self._hand_out(pool, most):
                    return taken
                async with asyncio.timeout(give_up - time.monotonic()):
                    await agents.may_have_command.wait()
            return []

        agents.waiting += 1
        self._someone_waits.set()
        try:
            await self._note(pool, agents)
            async with asyncio.timeout(seconds):
                await agents.line.acquire()
            try:
                return await take_as_first_in_line()
            finally:
                agents.line.release()
        except TimeoutError:
            return []
        finally:
            agents.waiting -= 1

    async def _hand_out(self, pool: AgentPool, most: int) -> list[HandOut]:
        began = time.monotonic()
        taken = await self._commands.take(pool, most)
        for each in taken:
            if listener := self._listeners.get(each.id):
                listener.hand_outs = each.hand_outs
                listener.good_until = began + min(each.timeout.total_seconds(), self._lease)
        return taken

    async def renew(self, pool: AgentPool, renewals: Sequence[Renewal]) -> list[bool]:
        """For each, whether its agent is to go on."""
        # Stored in the background, as a renewal must wait for nothing else.
        self._agents[pool].has_renewed = True
        return await self._commands.renew(renewals)

    async def finish(self, results: Sequence[Result]) -> list[bool]:
        """For each, whether it is stored."""
        async with self._given_to_runs(results) as committed:
            others = {n: r for n, r in enumerate(results) if committed.get(r.id) is not r}
            verdicts = await self._commands.finish([*others.values()]) if others else []
        for result, verdict in zip(others.values(), verdicts, strict=True):
            if verdict is Verdict.STORED and not self._tell(result.id, result):
                self._hints.send()
        if Verdict.KEY_MISSING in verdicts:
            # An agent sends its results again after an error, but forgets one that is refused.
            self._metrics.run_held_up(short_name(Reason.REASON_SECRET_KEY_MISSING))
            raise Fault(Reason.REASON_SECRET_KEY_MISSING, f"{_NO_KEY}, or store its result")
        refused = {n for n, each in zip(others, verdicts, strict=True) if each is Verdict.REFUSED}
        # The store also refuses a result whose row a slow commit, which holds it, has just deleted.
        return [n not in refused or committed.get(r.id) is r for n, r in enumerate(results)]

    @contextlib.asynccontextmanager
    async def _given_to_runs(self, results: Sequence[Result]) -> AsyncIterator[dict[str, Result]]:
        """Gives the results that runs which wait here have taken and committed, by their command.

        That saves the statement `finish`, which is a fifth of PostgreSQL's work on a command.
        Those that are committed later join them, for as long as the block lasts.
        """
        given, committed, all_committed = dict[str, Result](), dict[str, Result](), asyncio.Event()

        def on_commit(id: str) -> None:
            committed[id] = given.pop(id)
            if not given:
                all_committed.set()

        for result in results:
            listener = self._listeners.get(result.id)
            if listener and listener.takes(result) and self._tell(result.id, result):
                given[result.id], self._uncommitted[result.id] = result, on_commit
        try:
            if given:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_SECONDS_TO_COMMIT):
                        await all_committed.wait()
            yield committed
        finally:
            for id in given:
                del self._uncommitted[id]

    async def _note(self, pool: AgentPool, agents: _Agents) -> None:
        if (now := time.monotonic()) > agents.noted_at + self._lease / 3:
            agents.noted_at = now
            if lacks_key := await self._commands.note_agent(pool):
                self._metrics.run_held_up(short_name(Reason.REASON_SECRET_KEY_MISSING))
                if not agents.lacks_key:
                    log.error("%s of %s, so it is left for another", _NO_KEY, pool.connection)
            agents.lacks_key = lacks_key

    # For runs

    def has_agent(self, pool: AgentPool) -> bool:
        """Whether one has lately called this engine."""
        return pool in self._agents

    async def offer(self, pool: AgentPool, run_id: str, id: str) -> Result | None:
        """Wakes an agent for a command that has just been stored, and waits until that has ended.

        `None` says that the answer has to be read from the store.
        """
        if agents := self._agents.get(pool):
            agents.may_have_command.set()
        listener = self._listeners[id] = _Listener(run_id, asyncio.Future(), time.monotonic(), pool)
        self._someone_waits.set()
        try:
            return await listener.ended
        finally:
            del self._listeners[id]

    def note_deleted(self, ids: Iterable[str]) -> None:
        """A commit has deleted these commands, and holds whatever its run took from them."""
        for id in ids:
            if committed := self._uncommitted.pop(id, None):
                committed(id)

    def _tell(self, id: str, result: Result | None) -> bool:
        if (listener := self._listeners.get(id)) is None or listener.ended.done():
            return False
        listener.ended.set_result(result)
        return True

    # Background jobs

    async def poll(self) -> None:
        """Finds the commands that were stored, or have ended, at other engines."""
        if not (self._listeners or any(each.waiting for each in self._agents.values())):
            self._someone_waits.clear()
            await self._someone_waits.wait()
        if pools := [pool for pool, agents in self._agents.items() if agents.waiting]:
            for pool in await self._commands.with_queued(pools):
                if agents := self._agents.get(pool):
                    agents.may_have_command.set()
        before = time.monotonic() - POLL_SECONDS
        if slow := {id: each.run_id for id, each in self._listeners.items() if each.since < before}:
            for id in await self._commands.ended(slow):
                self._tell(id, None)

    async def keep_track_of_agents(self) -> None:
        """An agent that waits or renews is there, and one that has been silent is gone."""
        for pool, agents in list(self._agents.items()):
            if agents.waiting or agents.has_renewed:
                agents.has_renewed = False
                await self._note(pool, agents)
            elif time.monotonic() > agents.noted_at + self._lease:
                del self._agents[pool]

    async def lapse(self) -> None:
        """Takes commands back from the agents that have not renewed their leases.

        After the engine or the database has been away, agents first get one lease's time to renew.
        """
        now = time.monotonic()
        if now > self._lapsed_at + self._lease / 2:
            self._in_reach_since = now
        self._lapsed_at, count = now, MOST_LAPSES_AT_ONCE
        # A time and not a yes, because an outage may begin while the statement is on its way.
        run_out_by = self._clock.now() if now >= self._in_reach_since + self._lease else None
        try:
            await self._commands.requeue()
            while count >= MOST_LAPSES_AT_ONCE:
                if count := await self._commands.lapse(run_out_by):
                    self._hints.send()
        except Unavailable:
            self._in_reach_since = time.monotonic()
            raise

    def close(self) -> None:
        """For an engine that is stopping: sends the waiting agents away, to ask another."""
        self._is_closed = True
        for agents in self._agents.values():
            agents.may_have_command.set()
