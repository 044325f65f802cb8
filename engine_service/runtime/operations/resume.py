"""Resumes a parked run: claim, look, walk."""

import contextlib
from datetime import timedelta

from engine_service.capacity.memory import SMALL_BYTES, make_room_to_parse
from engine_service.capacity.slices import compute_over
from engine_service.core.faults import Fault
from engine_service.core.limits import KIB
from engine_service.core.walk import stored
from engine_service.logs import log
from engine_service.runtime import states
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import Claim, ClaimLost
from engine_service.runtime.driving.driver import drive
from engine_service.runtime.operations import schedules
from engine_service.runtime.services import Services
from engine_service.runtime.waits.approvals import tell_verdict
from engine_service.runtime.waits.queues import park_if_queued
from engine_service.runtime.watching.watchers import ENDED
from engine_service.store import Store
from engine_service.store.database import Unavailable
from engine_service.store.errors import StoreError
from engine_service.store.records import RunRecord
from engine_service.store.waits import Claimed
from ripresa.names import word
from ripresa.text import clip
from ripresa.v1 import engine_service_pb2 as pb

# Each resume reads and parses all of a run's data, so a loop over a long list that parked on every
# pass would be quadratic. A large run stays in the engine for some ten times as long as that takes.
_LARGE_BYTES = 64 * KIB
_LINGER_FOR_A_KIB, _LONGEST_LINGER = timedelta(microseconds=200), timedelta(seconds=1)


async def resume(
    services: Services, run_id: str, organisation_id: int | None, epoch: int | None
) -> pb.ResumeResult:
    """Never raises: one run's trouble is its own result, and no business of its batch."""
    result = pb.ResumeResult(run_id=run_id, outcome=pb.RESUME_OUTCOME_UNAVAILABLE)
    if services.draining.is_set() or services.lacks_key.is_set():
        return result
    claimed = None
    try:
        claimed = await _claim(services, run_id, organisation_id, epoch)
        run = await _walk(services, claimed) if claimed else None
        otherwise = pb.RESUME_OUTCOME_PARKED
        if run is None:
            run = await services.store.runs.find(run_id, organisation_id)
            otherwise = pb.RESUME_OUTCOME_TAKEN if run else pb.RESUME_OUTCOME_NOT_FOUND
        ended = run and run.state in ENDED
        result.outcome = pb.RESUME_OUTCOME_ENDED if ended else otherwise
    except Unavailable:
        pass
    except Exception as error:
        result.outcome, result.error = pb.RESUME_OUTCOME_BROKE, _explain(error)
        if claimed:
            result.epoch = claimed.epoch
        log.error(
            "run %s broke: %s",
            run_id,
            result.error,
            exc_info=not isinstance(error, Fault),
            extra={"run_id": run_id},
        )
    if services.metrics.is_on:
        services.metrics.resume_ended(word(result, "outcome"))
    return result


async def _claim(
    services: Services, run_id: str, organisation_id: int | None, epoch: int | None
) -> Claimed | None:
    """A run that finds no room in time stays picked, so it comes due again in one claim length."""
    admission, store = services.admission, services.store
    full = admission.full_organisations()
    claimed = await store.waits.claim(run_id, organisation_id, epoch, full)
    if claimed or not full or (run := await store.runs.find(run_id, organisation_id)) is None:
        return claimed
    if run.origin.organisation_id in full and await admission.wait_for_room(
        run.origin.organisation_id, services.claims.renew_every
    ):
        return await store.waits.claim(run_id, organisation_id, epoch)
    return None


async def _walk(services: Services, claimed: Claimed) -> RunRecord | None:
    """`None` if the claim was lost."""
    origin, claim = claimed.origin, Claim(claimed.origin.id, claimed.epoch)
    services.clock.observe(claimed.claimed_at)
    place, account = services.admission.reserve_for_run(origin.organisation_id, origin.flow)
    with place, account, services.claims.holding(claim), contextlib.suppress(ClaimLost):
        load = services.claims.retry_while_database_is_down
        if (run := await load(load_claimed, services, services.store, claimed, claim)) is None:
            return None
        if schedules.is_firing(run, now := services.clock.now()):
            await run.with_retries(schedules.fire, services, origin)
        return await park_if_queued(run, now) or await drive(run, now)
    return None


async def load_claimed(
    services: Services, store: Store, claimed: Claimed, claim: Claim
) -> ActiveRun | None:
    """`None` if the run has ended since it was claimed."""
    if not await store.waits.read_large_data(claimed):
        return None
    if claimed.size > SMALL_BYTES:
        parts = (part.data for part in claimed.parts)
        await make_room_to_parse(claimed.input, claimed.continuation, *parts)
    flow = await services.graphs.of(claimed.origin, claimed.graph)

    def restore() -> ActiveRun:
        origin, data = claimed.origin, claimed.continuation
        state = states.load(
            services.vault, origin.id, data, flow.graph, claimed.parts, origin.version
        )
        return ActiveRun.restored(services, claimed.origin, flow, claimed.input, state, claim)

    try:
        run = await compute_over(claimed.size, restore)
    except stored.OnAnotherVersion as moved:
        # The claim waited for a move's lock, and so read the new continuation but the old version.
        claimed.origin.version = moved.version
        return await load_claimed(services, store, claimed, claim)
    run.commits, run.attempts = claimed.commits, claimed.attempts
    claim.is_cancelled = claimed.cancel_requested
    if claimed.size > _LARGE_BYTES:
        run.linger = min(claimed.size // KIB * _LINGER_FOR_A_KIB, _LONGEST_LINGER)
    run.has_places = claimed.has_places
    if claimed.settled:
        tell_verdict(run, claimed.settled)
    return run


def _explain(error: Exception) -> str:
    """What a caller may see of a fault: enough to search the engine's log by, and no data."""
    if isinstance(error, Fault):
        return clip(error.message, 500)
    where = (
        f"store ({error.kind})"
        if isinstance(error, StoreError)
        else f"engine ({type(error).__name__})"
    )
    return f"a fault in the {where}; the engine's log has the details"
