"""Adds up the attempts of an effect in its visit, and says when they are at an end."""

from datetime import timedelta

from engine_service.core.addresses import as_shown
from engine_service.core.faults import Fault
from engine_service.core.instructions import Instruction, Send
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.outcomes import FailedAttempt, Outcome, unsent
from engine_service.core.walk.continuation import Visit
from ripresa.v1.reason_pb2 import Reason

_FOR_OPERATOR = {
    Outcome.NOT_HAPPENED: "",
    Outcome.UNKNOWN: "outcome unknown: ",
    Outcome.HAPPENED: "sent and accepted: ",
}
_CRASH = "the engine stopped while the request may have been on its way"


def note_crash(visit: Visit, message: str = _CRASH) -> None:
    """For an attempt whose end was never stored. Raises if it must not be made again."""
    visit.outcome = max(visit.outcome, Outcome.UNKNOWN)
    if isinstance(visit.node, EffectNode) and visit.node.at_most_once:
        raise Fault(Reason.REASON_EFFECT_OUTCOME_UNKNOWN, message)


def note_failure(visit: Visit, send: Instruction, fault: Fault) -> timedelta:
    """Returns the pause before the next attempt. If there is to be none, raises the fault."""
    assert isinstance(send, Send)
    if not isinstance(fault, FailedAttempt):
        fault = unsent(fault.reason, fault.message, final=True)
    before, visit.outcome = visit.outcome, max(visit.outcome, fault.outcome)
    visit.failures += 1
    visit.reached = fault.reached or visit.reached
    if (pause := send.pause_after(fault, before, visit.failures)) is not None:
        return pause
    if send.at_most_once and fault.outcome == Outcome.UNKNOWN and not fault.output:
        fault.reason = Reason.REASON_EFFECT_OUTCOME_UNKNOWN
    if visit.reached:
        fault.output = {"recipients": as_shown(visit.reached)}
    if visit.failures > 1:
        fault.message += f" (attempt {visit.failures})"
    raise fault


def for_operator(visit: Visit, message: str) -> str:
    """The message of a run that fails here. The outcome is first, as its end may be cut."""
    if not isinstance(visit.node, EffectNode):
        return message
    return ("sent only to some: " if visit.reached else _FOR_OPERATOR[visit.outcome]) + message


def engine_fault(error: Exception) -> str:
    """Enough to search the engine's log by, and no data."""
    return f"a fault in the engine ({type(error).__name__}); the engine's log has the details"
