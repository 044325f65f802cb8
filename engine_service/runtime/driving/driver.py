"""Drives one claimed run until it ends or parks.

The rule is: commit, then act. A commit lands only while the claim holds, so a walk that has lost
its run does nothing more, and a crash can repeat only the one effect that was in flight.
"""

import asyncio
import contextlib
from datetime import datetime, timedelta
from typing import assert_never

from engine_service.capacity.memory import SMALL_BYTES, current, footprint
from engine_service.capacity.turns import compute, take_turn
from engine_service.core import needs
from engine_service.core.faults import Fault, short_name
from engine_service.core.needs import Answer
from engine_service.core.nodes.subflow import outcome_of
from engine_service.core.outcomes import Postponed
from engine_service.core.values import decode
from engine_service.logs import log, log_broken
from engine_service.messages.runs import describe_run
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.driving.journal import Journal
from engine_service.runtime.waits import approvals, effects, subflows
from engine_service.runtime.watching.watchers import ENDED
from engine_service.store.database import Unavailable
from engine_service.store.errors import KeyTaken
from engine_service.store.records import Ending, RunRecord
from engine_service.store.vault import KeyMissing
from ripresa.v1.reason_pb2 import Reason

# About what it takes to send an effect and read its answer.
_EFFECT_SECONDS = 0.00005

# An answer for the walk, `None` to have it go on without one, or the run once it has stopped.
Outcome = Answer | RunRecord | None


async def drive(journal: Journal, now: datetime, trace: dict[str, str] | None = None) -> RunRecord:
    """Raises `ClaimLost` if the run is no longer this engine's."""
    traces, state = journal.services.traces, journal.walk.continuation
    if state.trace_parent:
        trace = {"traceparent": state.trace_parent, "tracestate": state.trace_state}
    with traces.span(journal.origin.flow or "inline", trace) as span:
        span.note("ripresa.run_id", journal.origin.id)
        if not state.trace_parent and (own := traces.headers()):
            state.trace_parent, state.trace_state = own["traceparent"], own.get("tracestate", "")
        try:
            run = await _walk_on(journal, now)
        except Exception as error:
            if not isinstance(error, ClaimLost):
                span.fail(type(error).__name__)
            raise
        if isinstance(run.status, Ending) and run.status.reason:
            span.fail(run.status.reason)
        return run


async def _walk_on(journal: Journal, now: datetime) -> RunRecord:
    answer: Outcome = None
    while not isinstance(answer, RunRecord):
        need = await compute(journal.walk.advance, now, answer)
        answer = None  # A large reply that nothing reads need not stay in memory.
        account, must_leave = current(), journal.services.draining.is_set()
        if account and ((size := _footprint(journal, need)) or account.held):
            account.settle(size)
            await take_turn(for_bytes=size)  # For the commit that follows.
            must_leave |= account.is_overdrawn
        try:
            answer = await _meet(journal, need, must_leave)
        except Unavailable:
            raise
        except Fault as fault:
            answer = fault  # Such as an unknown connection: the node fails, not the engine.
        except Exception as error:
            if not isinstance(error, ClaimLost):
                await _keep_progress(journal, need)
            raise
        now = journal.services.clock.now()
    return answer


async def _keep_progress(journal: Journal, need: needs.Need) -> None:
    """Before a resume breaks: if an effect's answer were lost with it, each next would resend."""
    if (
        journal.start
        or not journal.walk.steps
        or not isinstance(need, needs.Effect | needs.Awaited)
    ):
        return
    if isinstance(need, needs.Effect):
        journal.walk.continuation.withhold_effect()  # Nothing is raised once it has been sent.
    with contextlib.suppress(Exception):
        await journal.commit_and_keep_claim()


def _footprint(journal: Journal, need: needs.Need) -> int:
    """The memory that the run holds while its need is met, or 0 if that is small."""
    size = journal.footprint()
    match need:
        case needs.Succeeded(output):
            size += footprint(output)
        case needs.Effect(needs.AgentRequest(arguments=sent)):
            size += 3 * len(sent)
        case needs.Effect(needs.HttpRequest(body=body) | needs.MailRequest(body=body)):
            size += 3 * len(body or "")
    return size if size > SMALL_BYTES else 0


async def _meet(journal: Journal, need: needs.Need, must_leave: bool) -> Outcome:
    """A run must leave an engine that is stopping, or whose memory it has outgrown.

    It then parks where it would have stayed, so that no other has to wait for its claim to lapse.
    """
    services = journal.services
    match need:
        case needs.Succeeded() | needs.Failed():
            if isinstance(need, needs.Failed) and need.cause:
                run_id = journal.origin.id
                log.error("run %s broke", run_id, exc_info=need.cause, extra={"run_id": run_id})
            return await journal.end(need)
        case needs.Effect() if must_leave:
            journal.walk.continuation.withhold_effect()
            return await journal.park(services.clock.now())
        case needs.Effect():
            return await _act(journal, need)
        case needs.Park(until):
            return await journal.park(until)
        case needs.Sleep(until) if must_leave:
            return await journal.park(until)
        case needs.Sleep(until):
            await journal.commit_and_keep_claim()
            await journal.claim.unless_lost(_sleep(journal, until))
        case needs.Question():
            return await approvals.await_verdict(journal, need)
        case needs.Listen():
            return await _listen(journal, need)
        case needs.Call():
            return await _call(journal, need)
        case needs.Checkpoint() if must_leave:
            return await journal.park(services.clock.now())
        case needs.Checkpoint():
            await journal.commit_and_keep_claim()
        case _:
            assert_never(need)
    return None


async def _act(journal: Journal, effect: needs.Effect) -> Outcome:
    try:
        act = await effects.prepare(journal, effect)
    except KeyMissing as fault:
        # The installation's fault, which no `error` wire may take for the server's answer.
        journal.services.metrics.run_held_up(short_name(fault.reason))
        return Postponed(fault.message, timedelta(seconds=journal.services.claims.renew_every))
    await journal.commit_and_keep_claim()
    await take_turn(_EFFECT_SECONDS)
    return await journal.claim.unless_lost(effects.perform(journal, effect, act))


async def _sleep(journal: Journal, until: datetime) -> None:
    clock, draining = journal.services.clock, journal.services.draining
    while not draining.is_set() and (left := (until - clock.now()).total_seconds()) > 0:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(draining.wait(), max(left, 0.001))


async def _listen(journal: Journal, need: needs.Listen) -> Outcome:
    # Before the look: a signal that came in time must not be passed over for a later reading.
    overdue = journal.services.clock.now() >= need.until
    oldest, run_id = journal.services.store.signals.oldest, journal.origin.id
    if journal.start is None and (
        found := await journal.retry_while_database_is_down(
            oldest, run_id, need.name, need.until, journal.signals
        )
    ):
        journal.signals.append(found[0])
        return needs.Reply(await compute(decode, found[1]), {"name": need.name})
    if overdue:
        return needs.Silence()
    journal.walk.continuation.park()
    return await journal.park(need.until)


async def _call(journal: Journal, need: needs.Call) -> Outcome:
    services, visit, child = journal.services, journal.walk.continuation.waiting.visit, None
    if not visit.subject_id:
        childs_journal = await subflows.begin(journal, need)
        visit.subject_id = childs_journal.origin.id
        try:
            child = await _drive_child(childs_journal)
        except Exception as error:
            if childs_journal.start:  # Nothing was written.
                visit.subject_id = ""
            if isinstance(error, KeyTaken):
                # Another run has taken the child's key since `begin` looked.
                await subflows.check_key(journal, childs_journal.origin)
            raise
    if child is None:
        child = await journal.retry_while_database_is_down(
            services.store.runs.find, visit.subject_id, None
        )
    if child is None:
        message = f"the child run {visit.subject_id} has been deleted"
        return Fault(Reason.REASON_SUBFLOW_CHILD_MISSING, message)
    if child.state in ENDED:
        return await compute(outcome_of, describe_run(child))
    # The child's end will nudge this run. The clock is only for a child that says nothing.
    journal.walk.continuation.park()
    return await journal.park(services.clock.now() + services.child_fallback)


async def _drive_child(journal: Journal) -> RunRecord | None:
    """`None` if the child is stored, but out of this engine's hands."""
    try:
        with journal.services.claims.holding(journal.claim):
            return await drive(journal, journal.services.clock.now())
    except ClaimLost as lost:
        if lost.run_id != journal.origin.id:
            raise
    except Exception:
        if journal.start:
            raise
        log_broken(journal.origin.id)
    return None
