"""A wait for a child run.

A run with one strand drives its child itself, which spares both a trip through the worker. A
branch's child is stored parked and due instead, so that the branches' children run side by side.
"""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial

import msgspec

from engine_service.capacity.slices import compute, compute_over
from engine_service.core import limits, needs
from engine_service.core.faults import Fault
from engine_service.core.graph.ties import Callee, check_descent, not_found
from engine_service.core.nodes.subflow import child_fault, child_reply
from engine_service.core.nodes.trigger import key_in_use
from engine_service.core.walk import stored
from engine_service.core.walk.continuation import Wait
from engine_service.logs import log_broken
from engine_service.messages.runs import describe_run
from engine_service.runtime.driving import commits
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.waits import cancelling
from engine_service.runtime.waits.handler import Handler, Report
from engine_service.runtime.waits.queues import park_if_queued
from engine_service.store.commits import FirstCommit
from engine_service.store.errors import KeyTaken
from engine_service.store.grouping import Blob
from engine_service.store.ids import new_id
from engine_service.store.records import Ending, Origin, RunRecord
from engine_service.store.sealing import is_sealed, opened
from ripresa.v1.reason_pb2 import Reason

Drive = Callable[[ActiveRun, datetime], Awaitable[RunRecord]]

_SHORTEST_POLL = timedelta(seconds=1)


class Subflows(Handler):
    def __init__(self, run: ActiveRun, drive: Drive) -> None:
        super().__init__(run)
        self._drive = drive

    async def begin(self, wait: Wait) -> Report:
        run = self._run
        assert isinstance(wait.need, needs.Call)
        child = await self._new_child(wait.need)
        if child.origin.key and run.journal.actions:
            # The next commit may cancel a loser's child that has this key, so ask after that.
            return Report(needs.NotYet(self._clock.now()))
        await self._check_key(child.origin)
        run.walk.attach(wait, child.origin.id)
        if run.walk.is_forked:
            if trace := run.walk.trace:
                child.walk.trace = trace
            run.journal.children += commits.as_commits(
                child, commits.status_of(child, self._clock.now())
            )
            return self._not_yet()
        try:
            record = await self._drive_child(child)
        except Exception as error:
            if child.unstored:
                run.walk.attach(wait, "")
            if isinstance(error, KeyTaken):  # Another run has taken it since the check.
                await self._check_key(child.origin)
            raise
        if not run.unstored and (
            record is None or record.state == "cancelled" or record.was_stopped
        ):
            await run.with_retries(run.services.claims.look_for_cancel, run.claim)
        return await (self._report(record) if record else self.look(wait))

    async def look(self, wait: Wait) -> Report:
        run, id = self._run, wait.visit.subject_id
        if any(each.run_id == id and each.wait for each in run.journal.children):
            return self._not_yet()
        if (record := await run.with_retries(self._store.runs.find, id, None)) is None:
            raise Fault(Reason.REASON_SUBFLOW_CHILD_MISSING, f"the child run {id} has been deleted")
        if record.origin.parent_run_id != run.origin.id and not isinstance(record.status, Ending):
            return self._poll(wait)
        return await self._report(record)

    def stop(self, wait: Wait) -> None:
        if child_id := wait.visit.subject_id:
            cancel = partial(cancelling.cancel, run_id=child_id, keeps_undos=wait.keeps_undos)
            self._run.journal.actions.append(cancel)

    async def drop_refused_children(self) -> list[tuple[Wait, Fault]]:
        """After a commit was refused for a key: the waits whose child cannot start, and why."""
        run, refused = self._run, []
        if not run.journal.children:
            return []
        waits = {wait.visit.subject_id: wait for wait in run.walk.waits}
        for child in list(run.journal.children):
            if child.origin and child.wait and await self._is_key_held(child.origin):
                run.journal.children.remove(child)
                if wait := waits.get(child.run_id):
                    run.walk.attach(wait, "")
                    refused.append((wait, key_in_use(child.origin.key)))
        return refused

    async def _report(self, child: RunRecord) -> Report:
        if not isinstance(ending := child.status, Ending):
            return self._not_yet()
        if ending.outcome != "succeeded":
            return Report(child_fault(describe_run(child)), ending.ended_at)
        output, undos = ending.output or b"", b""
        if ending.undos_left:
            read = partial(self._store.runs.get, with_continuation=True)
            data = (
                ending.continuation
                or (await self._run.with_retries(read, child.origin.id, None)).continuation
            )
            self._run.walk.continuation.stays_sealed |= is_sealed(data := data or b"")
            data = opened(self._run.services.vault, child.origin.id, data)
            undos = await compute(stored.handed_over_undos, data)
        reply = await compute_over(len(output), child_reply, child.origin.flow, output, undos)
        return Report(reply, ending.ended_at)

    def _not_yet(self) -> Report:
        """The child's end will nudge this run. The time is only for a child that says nothing."""
        return Report(needs.NotYet(self._clock.now() + self._run.services.child_fallback))

    def _poll(self, wait: Wait) -> Report:
        """For the undos of a run further down, whose end nudges only its own parent.

        That parent has succeeded, and has handed this wait over with its undos.
        """
        now = self._clock.now()
        pause = max((now - wait.visit.first.start) / 4, _SHORTEST_POLL)
        return Report(needs.NotYet(now + min(pause, self._run.services.child_fallback)))

    async def _new_child(self, call: needs.Call) -> ActiveRun:
        run, flows, callee = self._run, self._store.flows, Callee(call.flow, call.version)
        services, origin, organisation_id = run.services, run.origin, run.origin.organisation_id

        chain, known = [*origin.callers, origin.flow], {}
        if len(chain) >= limits.CHAIN:
            known = await run.with_retries(flows.calls, organisation_id, [callee])
        check_descent(chain, callee, known)

        versions = await run.with_retries(flows.versions, organisation_id, call.flow)
        if not versions or (version := call.version or versions[-1]) not in versions:
            raise not_found(callee)
        flow = await run.with_retries(services.graphs.saved, organisation_id, call.flow, version)
        trigger = flow.graph.trigger
        key = await compute(trigger.admit, call.input) if trigger.reads_input else None

        now = self._clock.now()
        childs_origin = msgspec.structs.replace(
            origin,
            id=new_id(now),
            flow=call.flow,
            version=version,
            key=key,
            parent_run_id=origin.id,
            callers=chain,
            started_at=now,
        )
        first = FirstCommit(Blob(call.input_json))
        child = ActiveRun.new(services, childs_origin, flow, call.input, first)
        child.walk.continuation.inherit_movers(run.walk.continuation)
        return child

    async def _check_key(self, child: Origin) -> None:
        if child.key and (await self._is_key_held(child) or self._is_key_in_journal(child)):
            raise key_in_use(child.key)

    async def _is_key_held(self, child: Origin) -> bool:
        by_key, organisation_id = self._store.runs.by_key, child.organisation_id
        return bool(
            child.key
            and await self._run.with_retries(by_key, organisation_id, child.flow, child.key)
        )

    def _is_key_in_journal(self, child: Origin) -> bool:
        unfinished = (each.origin for each in self._run.journal.children if each.wait)
        return any(each and (each.flow, each.key) == (child.flow, child.key) for each in unfinished)

    async def _drive_child(self, child: ActiveRun) -> RunRecord | None:
        """`None` if the child is stored, but out of this engine's hands."""
        child.parent = self._run
        try:
            with child.services.claims.holding(child.claim):
                now = self._clock.now()
                return await park_if_queued(child, now) or await self._drive(child, now)
        except ClaimLost as lost:
            if lost.run_id != child.origin.id:
                raise
        except Exception:
            if child.unstored:
                raise
            log_broken(child.origin.id)
        return None


async def is_to_keep_undos(run: ActiveRun) -> bool:
    """For a run that is being cancelled: whether that is only because a run above it holds."""
    if not run.origin.parent_run_id:
        return False
    keeps = await run.with_retries(run.services.store.waits.keeps_undos, run.origin.id)
    # A child that was not stored yet could not be asked along with its parent.
    return await is_to_keep_undos(run.parent) if keeps is None and run.parent else bool(keeps)
