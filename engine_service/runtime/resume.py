"""Resumes a parked run: claim, look, walk."""

import psycopg

from engine_service.core.faults import Fault, clip
from engine_service.core.needs import Verdict
from engine_service.core.times import write_time
from engine_service.core.values import decode
from engine_service.core.walk import Walk
from engine_service.runtime.driver import Driver
from engine_service.runtime.services import Services
from engine_service.runtime.tasks import log
from engine_service.runtime.watchers import ENDED
from engine_service.store.approvals import ApprovalRecord
from engine_service.store.database import Unavailable
from engine_service.store.waits import Claimed
from ripresa.v1.engine_service_pb2 import ResumeOutcome, ResumeResult
from ripresa.v1.run_pb2 import Run


async def resume(
    services: Services, run_id: str, organisation_id: int | None, epoch: int | None
) -> ResumeResult:
    """Never raises: one run's trouble is its own result, and no business of its batch."""
    result = ResumeResult(run_id=run_id, outcome=ResumeOutcome.RESUME_OUTCOME_UNAVAILABLE)
    if services.draining.is_set():
        return result
    claimed = None
    try:
        claimed = await services.store.waits.claim(run_id, organisation_id, epoch)
        if claimed and (run := await _walk(services, claimed)):
            otherwise = ResumeOutcome.RESUME_OUTCOME_PARKED
        elif run := await services.store.runs.find(run_id, organisation_id):
            otherwise = ResumeOutcome.RESUME_OUTCOME_TAKEN
        else:
            otherwise = ResumeOutcome.RESUME_OUTCOME_NOT_FOUND
        ended = run and run.state in ENDED
        result.outcome = ResumeOutcome.RESUME_OUTCOME_ENDED if ended else otherwise
    except Unavailable:
        pass
    except Exception as error:
        result.outcome, result.error = ResumeOutcome.RESUME_OUTCOME_BROKE, _explain(error)
        if claimed:
            result.epoch = claimed.epoch
        log.error("run %s broke: %s", run_id, result.error, exc_info=not isinstance(error, Fault))
    return result


async def _walk(services: Services, claimed: Claimed) -> Run | None:
    origin, claims = claimed.origin, services.claims
    services.clock.observe(claimed.claimed_at)
    with claims.holding(origin.id, claimed.epoch) as claim:
        walk, verdict = await claims.outwait(_look, services, claimed)
        driver = Driver(services, origin, walk, claimed.epoch, claimed.commits, claimed.attempts)
        return await driver.carry_on(await driver.advance(verdict), claim)


async def _look(services: Services, claimed: Claimed) -> tuple[Walk, Verdict | None]:
    """Loads the walk, and reads the thing that it waits for."""
    origin = claimed.origin
    graph = await services.graphs.get(
        origin.organisation_id, origin.flow, origin.version, claimed.graph
    )
    input, now = decode(claimed.input), services.clock.now()
    walk = Walk(graph, origin.id, input, services.limits, now, claimed.continuation)
    if (wait := walk.continuation.wait) and wait.approval_id:
        approval = await services.store.approvals.look(wait.approval_id, origin.organisation_id)
        return walk, _verdict(approval)
    return walk, None


def _verdict(approval: ApprovalRecord) -> Verdict | None:
    if approval.settled_at is None:
        return None
    decision = {
        "member": approval.decided_by,
        "decision": "approve" if approval.outcome == "approved" else "reject",
        "time": write_time(approval.settled_at),
        "comment": (approval.comment or b"").decode(),
    }
    return Verdict(approval.outcome, approval.timed_out, [] if approval.timed_out else [decision])


def _explain(error: Exception) -> str:
    """What a caller may see of a fault: enough to search the engine's log by, and no data."""
    if isinstance(error, Fault):
        return clip(error.message, 500)
    where = "store" if isinstance(error, psycopg.Error) else "engine"
    return f"a fault in the {where} ({type(error).__name__}); the engine's log has the details"
