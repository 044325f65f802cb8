"""A wait for an agent that calls in: first to take a command, and then to finish it.

The command is stored by the commit that stores its wait, and deleted by the first commit after
that wait has gone. In between, agents change it, and whatever ends it nudges the run.
"""

import asyncio
from functools import partial

from engine_service.capacity.slices import compute_over
from engine_service.core import limits
from engine_service.core.faults import Fault, short_name
from engine_service.core.needs import AgentRequest, Effect, NotYet, Reply
from engine_service.core.outcomes import (
    Interrupted,
    Outcome,
    Postponed,
    bad_code,
    spoiled,
    unanswered,
)
from engine_service.core.times import ZERO
from engine_service.core.values import read_payload
from engine_service.core.walk.continuation import Wait
from engine_service.runtime import states
from engine_service.runtime.waits.handler import Handler, Report
from engine_service.store.commands import AgentPool, CommandRecord, NewCommand
from engine_service.store.grouping import Blob
from engine_service.store.ids import new_id, time_of
from ripresa.text import write_duration
from ripresa.v1.command_service_pb2 import CommandFailure
from ripresa.v1.reason_pb2 import Reason

# Most commands are quick, and parking costs a trip through the worker. So if an agent is calling
# this engine, the run stays this long for the answer.
_STAY_SECONDS = 1
_STOPPED = "its agent was told to stop, and may have done the work"


class Commands(Handler):
    async def begin(self, wait: Wait) -> Report:
        """For an effect's wait, once its connection has turned out to be one that calls in."""
        run, (effect, request) = self._run, _need_of(wait)
        command = NewCommand(
            new_id(self._clock.now()),
            request.server,
            request.command.encode(),
            Blob(request.arguments),
            effect.idempotency_key,
            run.services.traces.headers().get("traceparent", ""),
            effect.timeout.total_seconds(),
            effect.at_most_once,
            wait.visit.node.sensitive,
        )
        vault, state, graph = run.services.vault, run.walk.continuation, run.flow.graph
        if seal := states.seal_for(vault, run.origin.id, state, graph, is_secret=command.sensitive):
            command.seal(seal)
        run.walk.attach_command(wait, command.id)
        run.journal.commands.append(command)
        run.command_ids.add(command.id)
        pool = AgentPool(run.origin.organisation_id, request.server)
        if run.services.dispatcher.has_agent(pool):
            return Report(work=partial(self._stay, wait, pool))
        return Report(self._not_yet())

    async def look(self, wait: Wait) -> Report:
        run, id = self._run, wait.visit.subject_id
        run.command_ids.add(id)
        if any(each.id == id for each in run.journal.commands):
            return Report(self._not_yet())
        record = await run.with_retries(self._store.commands.read, run.origin.id, id)
        if record is None:
            return Report(Interrupted("its command has been deleted"))
        if record.ended_at:
            return Report(await self._answer(wait, record), record.ended_at)
        if record.is_cancelled and not run.walk.needs_answer(wait):
            return Report(Interrupted(_STOPPED))
        return Report(self._not_yet())

    def stop(self, wait: Wait) -> None:
        """The walk still waits to hear whether it had been handed out, and what came of that."""
        run, id = self._run, wait.visit.subject_id
        if not id:
            return  # The turn that stopped it has gone on to take its answer.
        run.command_ids.add(id)
        run.journal.actions.append(lambda store: store.commands.cancel(run.origin.id, id))

    async def _stay(self, wait: Wait, pool: AgentPool) -> Reply | Fault | NotYet:
        run, id = self._run, wait.visit.subject_id
        try:
            async with asyncio.timeout(_STAY_SECONDS):
                result = await run.services.dispatcher.offer(pool, run.origin.id, id)
        except TimeoutError:
            return self._not_yet()
        if result is None or result.state != "succeeded":
            news = (await self.look(wait)).news
            assert isinstance(news, Reply | Fault | NotYet)
            return news
        record = CommandRecord(result.state, result.hand_outs, False, None, result.answer)
        return await self._answer(wait, record)

    def _not_yet(self) -> NotYet:
        """The command's end will nudge this run. The time is only for one that vanishes."""
        return NotYet(self._clock.now() + self._run.services.child_fallback)

    async def _answer(self, wait: Wait, record: CommandRecord) -> Reply | Fault:
        size = len(record.answer or b"")
        answer = await compute_over(size, _read_answer, *_need_of(wait), record)
        if not isinstance(answer, Postponed):
            outcome = short_name(answer.reason) if isinstance(answer, Fault) else "ok"
            took = (record.ended_at or self._clock.now()) - time_of(wait.visit.subject_id)
            self._run.services.metrics.effect_ended("action", outcome, took.total_seconds())
        return answer


def _need_of(wait: Wait) -> tuple[Effect, AgentRequest]:
    assert isinstance(wait.need, Effect)
    assert isinstance(wait.need.request, AgentRequest)
    return wait.need, wait.need.request


def _read_answer(effect: Effect, request: AgentRequest, record: CommandRecord) -> Reply | Fault:
    what = f"{request.command} on {request.server}"
    match record.state:
        case "succeeded":
            return _read_result(request, record.answer or b"")
        case "failed":
            return _read_failure(what, record)
        case "lapsed" if record.is_cancelled:
            return Interrupted(_STOPPED)
        case "timed out":
            message = f"{what} got no answer within {write_duration(effect.timeout)}"
            return unanswered(Reason.REASON_EFFECT_TIMEOUT, message)
        case "withdrawn" if not record.hand_outs:
            # If the walk goes on, it finds out afresh what sort of connection this now is.
            return Postponed(f"no agent had taken {what}", ZERO)
        case "withdrawn":
            return Interrupted(f"the agent that took {what} fell silent")
    if record.hand_outs >= limits.HAND_OUTS:
        message = f"{what} was handed out {record.hand_outs} times, and each agent fell silent"
        return unanswered(Reason.REASON_CONNECTION_FAILED, message, final=True)
    return unanswered(Reason.REASON_CONNECTION_FAILED, f"the agent that took {what} fell silent")


def _read_result(request: AgentRequest, text: bytes) -> Reply | Fault:
    if len(text) > limits.PAYLOAD_BYTES:
        message = "the agent's result is over the limit of 1 MiB"
        return spoiled(Reason.REASON_PAYLOAD_TOO_LARGE, message, {}, final=True)
    try:
        result = read_payload("the agent's result", bytes(text))
    except Fault as fault:
        return spoiled(fault.reason, fault.message, {}, final=True)
    return Reply(result, {"server": request.server, "command": request.command})


def _read_failure(what: str, record: CommandRecord) -> Fault:
    failure = CommandFailure.FromString(record.answer or b"")
    if record.is_cancelled and failure.code == "CANCELLED":
        return Interrupted(_STOPPED)
    fault = bad_code(failure.code, f"{what} answered {failure.code}: {failure.message}")
    fault.retry_after = failure.retry_after.ToTimedelta()
    if record.hand_outs > 1:  # Nobody knows how far the agents before this one came.
        fault.outcome = Outcome.UNKNOWN
    return fault
