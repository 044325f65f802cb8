"""Makes a failed run's continuation ready to be walked again."""

from datetime import datetime

from engine_service.core.continuation import Continuation, Visit, Wait
from engine_service.core.faults import Fault, quote
from engine_service.core.moves import Leave
from engine_service.core.nodes.approval import Approval
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.node import LoopNode
from engine_service.core.outcomes import Outcome
from engine_service.core.steps import Step
from ripresa.v1.continuation_pb2 import WAIT_KIND_EFFECT, WAIT_KIND_RETRY, WAIT_KIND_SUBFLOW
from ripresa.v1.reason_pb2 import Reason


def reopen(
    state: Continuation,
    reason: int,
    now: datetime,
    *,
    subject_stands: bool,
    skip: bool,
    fresh_key: bool,
) -> list[Step]:
    """Returns the steps that this adds. The failed step stays, and the retry is a new visit.

    `subject_stands` says that the approval or child of the visit at which the run stopped is
    still to be followed: it was not withdrawn, cancelled or deleted. With `skip`, the walk is left
    waiting for the effect's answer. An effect that may have happened keeps its key and its request,
    unless `fresh_key`.
    """
    visit, wait, state.failed = stopped_at(state), state.wait, None
    if skip and not (visit and isinstance(visit.node, EffectNode)):
        raise refused("only an `http`, `action` or `notify` node can be skipped")
    if visit is None:
        return []
    if wait:  # It was abandoned, so nothing in the flow has failed.
        if skip:
            wait.kind = WAIT_KIND_EFFECT
        is_made_anew = fresh_key and isinstance(visit.node, EffectNode)
        if (subject_stands or not visit.subject_id) and not is_made_anew:
            return []
        state.wait = None
        state.push_again(visit)
        return [visit.step(now, Leave("", facts={"message": "it was given up"}), b"", reason)]

    if isinstance(visit.node, Approval) and visit.subject_id:
        raise refused("a settled approval is never reopened; start a new run to ask again")
    if skip:
        state.wait = Wait(state.begin_visit(visit.node, now), WAIT_KIND_EFFECT, now)
    elif visit.outcome != Outcome.NOT_HAPPENED and not fresh_key:
        if isinstance(visit.node, EffectNode) and visit.node.at_most_once:
            has = "has" if visit.outcome == Outcome.HAPPENED else "may have"
            raise refused(
                f"{quote(visit.node.id)} is `at_most_once`, and {has} happened. Skip it with its "
                "output, or ask for a fresh key to send it again"
            )
        state.wait = Wait(state.repeat_visit(visit, now), WAIT_KIND_RETRY, now)
    elif visit.subject_id and subject_stands:
        state.wait = Wait(state.begin_visit(visit.node, now), WAIT_KIND_SUBFLOW, now)
        state.wait.visit.subject_id = visit.subject_id
    elif not state.loops or state.loops[-1].visit is not visit:
        # A loop that is closed, and whose body has been visited, failed only to keep its results.
        if isinstance(visit.node, LoopNode) and visit.node.body & state.visited and not fresh_key:
            raise refused(
                f"{quote(visit.node.id)} has made all its passes, and starting it over would "
                "repeat any effects under new keys. Ask for a fresh key to do so"
            )
        state.push_again(visit)
    elif state.loops[-1].passes and reason != Reason.REASON_REPEAT_EXHAUSTED:
        # The loop goes on where it was, since starting over would repeat its effects.
        state.loops[-1].visit = state.begin_visit(visit.node, now)
    else:
        state.close_loop()
        state.push_again(visit)
    return []


def stopped_at(state: Continuation) -> Visit | None:
    return state.wait.visit if state.wait else state.failed


def refused(why: str) -> Fault:
    return Fault(Reason.REASON_RETRY_REFUSED, f"cannot retry the run: {why}")
