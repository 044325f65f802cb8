"""Where commands meet the agents that call in for them.

All that counts is in the table of commands, so an agent may take a command from one engine and
finish it at another. What this module keeps in memory only saves time: it wakes the agents that
wait here for a command, and the runs that wait here for an answer. For what happens at other
engines it polls, and only while someone waits.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from engine_service.runtime.background.hints import Hints
from engine_service.store.commands import (
    MOST_LAPSES_AT_ONCE,
    AgentPool,
    Commands,
    HandOut,
    Renewal,
    Result,
)
from engine_service.store.database import Unavailable

POLL_SECONDS = 0.05


@dataclass(slots=True)
class _Agents:
    """Those of one connection that call this engine."""

    # Only the first in line asks the database.
    line: asyncio.Lock = field(default_factory=asyncio.Lock)
    may_have_command: asyncio.Event = field(default_factory=asyncio.Event)
    waiting: int = 0
    # When this engine last stored that they are there.
    noted_at: float = float("-inf")


@dataclass(slots=True)
class _Listener:
    run_id: str
    # Gets the result, or `None` if the command has ended in another way or at another engine.
    ended: asyncio.Future[Result | None]
    since: float


class Dispatcher:
    def __init__(self, commands: Commands, hints: Hints) -> None:
        self._commands, self._hints = commands, hints
        self._lease = commands.lease.total_seconds()
        self.lapse_every = self._lease / 10
        self._agents: dict[AgentPool, _Agents] = {}
        # By the id of their command.
        self._listeners: dict[str, _Listener] = {}
        self._someone_waits = asyncio.Event()
        self._is_closed = False
        self._in_reach_since = self._lapsed_at = time.monotonic()

    # For agents

    async def take(
        self, pool: AgentPool, most: int, seconds: float, check_token: Callable[[], Awaitable[None]]
    ) -> list[HandOut]:
        """Waits up to `seconds` for a command. A statement that is under way is never cut short."""
        give_up = time.monotonic() + seconds
        agents = await self._note(pool)

        async def take_as_first_in_line() -> list[HandOut]:
            while not self._is_closed:
                await check_token()
                agents.may_have_command.clear()
                if taken := await self._commands.take(pool, most):
                    return taken
                async with asyncio.timeout(give_up - time.monotonic()):
                    await agents.may_have_command.wait()
            return []

        agents.waiting += 1
        self._someone_waits.set()
        try:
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

    async def renew(self, pool: AgentPool, renewals: Sequence[Renewal]) -> list[bool]:
        """For each, whether its agent is to go on."""
        await self._note(pool)
        return await self._commands.renew(renewals)

    async def finish(self, results: Sequence[Result]) -> list[bool]:
        """For each, whether it is stored."""
        verdicts = await self._commands.finish(results)
        for result, is_new in zip(results, verdicts, strict=True):
            if is_new and not self._tell(result.id, result):
                self._hints.send()
        return [verdict is not None for verdict in verdicts]

    async def _note(self, pool: AgentPool) -> _Agents:
        if (agents := self._agents.get(pool)) is None:
            agents = self._agents[pool] = _Agents()
        if (now := time.monotonic()) > agents.noted_at + self._lease / 3:
            agents.noted_at = now
            await self._commands.note_agent(pool)
        return agents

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
        listener = self._listeners[id] = _Listener(run_id, asyncio.Future(), time.monotonic())
        self._someone_waits.set()
        try:
            return await listener.ended
        finally:
            del self._listeners[id]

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
        """An agent that is waiting for a command is there, and one that has been silent is gone."""
        for pool, agents in list(self._agents.items()):
            if agents.waiting:
                await self._note(pool)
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
        try:
            while count >= MOST_LAPSES_AT_ONCE:
                is_too_soon = now < self._in_reach_since + self._lease
                if count := await self._commands.lapse(only_timeouts=is_too_soon):
                    self._hints.send()
        except Unavailable:
            self._in_reach_since = time.monotonic()
            raise

    def close(self) -> None:
        """For an engine that is stopping: sends the waiting agents away, to ask another."""
        self._is_closed = True
        for agents in self._agents.values():
            agents.may_have_command.set()
