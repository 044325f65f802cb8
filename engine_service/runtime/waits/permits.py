"""A wait for an attempt's turn on a connection that has a rate or a concurrency.

The attempt asks for its permit before the commit that marks it as in flight. So while it waits,
a crash or a cancel finds it surely unsent. It uses the permit just before it is sent.
"""

import time
from datetime import timedelta
from functools import partial

import msgspec

from engine_service.core.connections import OAuth2
from engine_service.core.faults import quote, short_name
from engine_service.core.needs import Answer, Effect, NotYet
from engine_service.core.outcomes import FailedAttempt, Postponed
from engine_service.core.times import ZERO
from engine_service.core.walk.continuation import Wait
from engine_service.runtime.background.jobs import attempt
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.waits.handler import Report, Work
from engine_service.store.connections import Connection
from engine_service.store.ids import new_id
from engine_service.store.permits import PermitRequest

# A permit whose answer took longer, as in a stalled engine, may have lapsed and gone to another.
_STALL_SECONDS = 1


async def in_its_turn(run: ActiveRun, wait: Wait, connection: Connection, work: Work) -> Report:
    """Gives the work if the attempt has its permit. Else the run is nudged when it has."""
    services, origin, effect = run.services, run.origin, wait.need
    assert isinstance(effect, Effect)
    ask = PermitRequest(
        "ask",
        origin.organisation_id,
        connection.name,
        origin.id,
        run.claim.epoch,
        wait.visit.position,
    )
    # A run that is not stored yet could not be nudged, and may never start. It asks once it is.
    is_stored = run.unstored is None
    if not is_stored and effect.at_most_once:
        # Only the commit is wanted. Marked as in flight, it could not be sent after a crash.
        run.walk.mark_awaiting_permit(wait, True)
        return Report(work=partial(_ask_again, run))
    if not is_stored or await run.with_retries(services.allocator.request_permit, ask):
        work = partial(_use, run, ask, effect.timeout.total_seconds(), work)
        if oauth2 := connection.secrets.oauth2:
            work = partial(
                _with_token_first, run, wait.visit.position, oauth2, effect.timeout, work
            )
        return Report(work=work)
    run.walk.mark_awaiting_permit(wait, True)
    return Report(NotYet(services.clock.now() + services.child_fallback))


def leave(run: ActiveRun, wait: Wait) -> None:
    run_id, position = run.origin.id, wait.visit.position
    run.journal.actions.append(lambda store: store.permits.leave(run_id, position))


async def _ask_again(run: ActiveRun) -> NotYet:
    return NotYet(run.services.clock.now())


async def _with_token_first(
    run: ActiveRun, position: int, oauth2: OAuth2, limit: timedelta, use: Work
) -> Answer | NotYet:
    """Attempts that waited for a token with their permits used would all be sent when it came."""
    services, began = run.services, time.monotonic()
    try:
        await services.oauth2.fetch_ahead(run.origin.organisation_id, oauth2, limit)
    except FailedAttempt as failure:
        services.metrics.effect_ended("http", short_name(failure.reason), time.monotonic() - began)
        await run.with_retries(services.store.permits.leave, run.origin.id, position)
        return failure
    return await use()


async def _use(
    run: ActiveRun, ask: PermitRequest, seconds: float, work: Work, patience: float = _STALL_SECONDS
) -> Answer | NotYet:
    services, is_refused = run.services, False
    request = services.allocator.request_permit
    use = msgspec.structs.replace(
        ask, action="use", attempt=new_id(services.clock.now()), seconds=seconds
    )
    began = asked = time.monotonic()
    try:
        if is_refused := not await run.with_retries(request, use):
            return Postponed(f"the connection {quote(ask.connection)} is at its limit", ZERO)
        began = time.monotonic()
        if began - asked <= patience:
            return await work()
    finally:
        # Also if this was cancelled. Until its end is stored, a permit keeps others waiting.
        if not is_refused:
            end = msgspec.structs.replace(use, action="end", seconds=time.monotonic() - began)
            store_end = partial(services.claims.retry_while_database_is_down, request, end)
            services.walks.spawn(attempt(store_end))
    # The patience grows, or a slow database would let nothing be sent.
    return await _use(run, ask, seconds, work, 2 * patience)
