"""Signals that come before their run, or while it has failed and may yet be retried.

The sender keeps its signal and then looks for a run. A run is stored or retried, and then looks for
kept signals. Each writes before it reads, so whichever comes second sees the other.
"""

import asyncio
from datetime import UTC, datetime, timedelta

from engine_service.core.faults import Fault, quote, short_name
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.deliveries import MissedDelivery
from engine_service.store.ids import new_id
from engine_service.store.routes import Forgotten, RunKey
from engine_service.store.signals import Signal
from ripresa.v1.reason_pb2 import Reason

KEPT_FOR = timedelta(days=7)


async def send_or_keep(services: Services, key: RunKey, signal: Signal) -> str:
    """Gives the run that has the signal, or "" if it is kept."""
    store = services.store
    if run_id := await store.runs.by_key(*key, or_ended=True):
        try:
            return await _send(services, key, run_id, signal)
        except Fault as fault:
            if fault.reason != Reason.REASON_RUN_ENDED or await _is_over(store, run_id):
                raise
    await store.routes.keep(signal)
    run_id = await store.runs.by_key(*key)
    return await _send(services, key, run_id, signal) if run_id else ""


async def _send(services: Services, key: RunKey, run_id: str, signal: Signal) -> str:
    # Earlier signals go first. If this one is among them, adding it below is a resend.
    await collect(services.store, key, run_id)
    signal.run_id = run_id
    run_id = await services.store.signals.add(signal)
    services.hints.send()
    return run_id


async def _is_over(store: Store, run_id: str) -> bool:
    """A failed run is not, as it may be retried, and would then wait for the signal in vain."""
    record = await store.runs.find(run_id, None)
    return record is not None and record.state in ("succeeded", "cancelled")


async def collect(store: Store, key: RunKey, run_id: str) -> None:
    """Puts the signals that are kept for its key in a run's mailbox."""

    async def work(transaction: Store) -> None:
        await transaction.waits.nudge(run_id)
        await transaction.routes.hand_over(key, run_id)

    if await store.routes.has_kept(key):
        await store.transaction(work)


async def forget_old(store: Store, age: timedelta = KEPT_FOR) -> None:
    """A webhook's sender was told that its signal was accepted, so the loss is listed."""

    async def forget_some(transaction: Store) -> bool:
        forgotten = await transaction.routes.forget_kept(age)
        missed = (_as_missed(each, each.webhook) for each in forgotten if each.webhook)
        await asyncio.gather(*map(transaction.deliveries.add_missed, missed))
        return bool(forgotten)

    while await store.transaction(forget_some):
        pass


def _as_missed(signal: Forgotten, webhook: str) -> MissedDelivery:
    now = datetime.now(UTC)
    message = (
        f"flow {signal.flow}: no run with the key {quote(signal.key)} came for the signal "
        f"{quote(signal.name)}, which is no longer kept"
    )
    return MissedDelivery(
        signal.organisation_id,
        webhook,
        "unmatched",
        new_id(now),
        now,
        event_type="",
        event_id="",
        reason=short_name(Reason.REASON_RUN_NOT_FOUND),
        message=message.encode(),
    )
