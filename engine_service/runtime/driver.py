"""Drives one claimed run until it ends or parks.

The rule is: commit, then act. A commit lands only while the claim holds, so a walk that has lost
its run does nothing more, and a crash can repeat only the one effect that was in flight.
"""

import asyncio
import contextlib
from datetime import datetime, timedelta

from engine_service.core import needs
from engine_service.core.faults import short_name
from engine_service.core.needs import Answer, Need
from engine_service.core.walk import Walk
from engine_service.runtime.claims import Claim, ClaimLost
from engine_service.runtime.services import Services
from engine_service.store.approvals import NewApproval
from engine_service.store.commits import Commit, Start
from engine_service.store.runs import Ending, Origin, Standing, describe
from engine_service.store.steps import into_rows
from ripresa.v1.continuation_pb2 import WaitKind
from ripresa.v1.run_pb2 import Run, RunState

# A worker finds a wait that is due any later than this by polling.
_LONGEST_POLL = timedelta(seconds=1)
_KINDS = {number: name.removeprefix("WAIT_KIND_").lower() for name, number in WaitKind.items()}


class Driver:
    # What the last commit prepared for.
    _need: Need

    def __init__(
        self,
        services: Services,
        origin: Origin,
        walk: Walk,
        epoch: int,
        commits: int = 0,
        attempts: int = 0,
    ) -> None:
        self._services = services
        self._origin = origin
        self._walk = walk
        self._epoch = epoch
        self._commits = commits
        self._attempts = attempts

    async def advance(self, answer: Answer | None = None, start: Start | None = None) -> Run | None:
        """Walks to the next need and commits. Returns `None` if the commit was refused."""
        now = self._services.clock.now()
        need = self._walk.advance(now, answer)
        if self._services.draining.is_set():
            need = self._hand_back(need, now)
        self._need = need
        commit, write = self._prepare(need, now, start), self._services.store.commits.write
        # A new run has done nothing yet, and has a caller to tell. Any other may hold an effect's
        # only answer.
        receipt = await (write(commit) if start else self._services.claims.outwait(write, commit))
        if receipt is None:
            return None

        status = commit.ending or commit.wait
        assert status
        if isinstance(status, Standing) and receipt.wake_at:
            status.wake_at = receipt.wake_at
            if receipt.wake_at < now + _LONGEST_POLL:
                self._services.hints.send()
        run = describe(self._origin, status)
        self._services.watchers.announce(run)
        return run

    async def carry_on(self, run: Run | None, claim: Claim) -> Run | None:
        """After `advance`: acts and advances until the run stops, or is lost (`None`)."""
        while run and run.state == RunState.RUN_STATE_RUNNING:
            try:
                answer = await claim.unless_lost(self._act(self._need))
            except ClaimLost:
                return None
            run = await self.advance(answer)
        return run

    async def _act(self, need: Need) -> Answer | None:
        match need:
            case needs.Effect(request, key, at_most_once):
                return await self._services.http.send(request, key, at_most_once)
            case needs.Sleep(until):
                await self._sleep(until)
        return None

    async def _sleep(self, until: datetime) -> None:
        clock, draining = self._services.clock, self._services.draining
        while not draining.is_set() and (left := (until - clock.now()).total_seconds()) > 0:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(draining.wait(), max(left, 0.001))

    def _hand_back(self, need: Need, now: datetime) -> Need:
        """Parks instead, so that the next engine need not wait for the claim to lapse."""
        match need:
            case needs.Sleep(until):
                return needs.Park(until)
            case needs.Effect():
                self._walk.withhold_effect()
                return needs.Park(now)
            case needs.Checkpoint():
                return needs.Park(now)
        return need

    def _prepare(self, need: Need, now: datetime, start: Start | None) -> Commit:
        origin, state, steps = self._origin, self._walk.continuation, self._walk.steps
        self._walk.steps = []
        self._commits += 1
        if steps or isinstance(need, needs.Park):
            self._attempts = 0
        commit = Commit(
            origin.id, origin.organisation_id, self._epoch, self._commits, into_rows(steps), start
        )
        match need:
            case needs.Succeeded(output):
                commit.ending = Ending("succeeded", now, output)
            case needs.Failed(failure):
                reason, message = short_name(failure.reason), failure.message.encode()
                commit.ending = Ending(
                    "failed", now, None, reason, message, failure.node_id, state.dump()
                )
            case _:
                wait = state.wait
                commit.wait = Standing(
                    node_id=wait.visit.node.id if wait else "",
                    kind=_KINDS[wait.kind if wait else WaitKind.WAIT_KIND_UNSPECIFIED],
                    approval_id=(wait and wait.approval_id) or None,
                    attempts=self._attempts,
                    wake_at=need.until if isinstance(need, needs.Park) else None,
                    continuation=state.dump(),
                )
                if wait and isinstance(need, needs.Park) and (question := need.question):
                    commit.approval = NewApproval(
                        wait.approval_id,
                        origin.flow,
                        origin.version,
                        wait.visit.node.id,
                        question.title.encode(),
                        question.description.encode(),
                        origin.started_by,
                        now,
                        question.deadline,
                        question.outcome_on_timeout,
                    )
        return commit
