"""Signals that come before their run.

The sender keeps its signal and then looks for a run. A run is stored and then looks for kept
signals. Each writes before it reads, so whichever comes second sees the other.
"""

from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.routes import RunKey
from engine_service.store.signals import Signal


async def send_or_keep(services: Services, key: RunKey, signal: Signal) -> str:
    """Gives the run that has the signal, or "" if it is kept as the key has had no run."""
    store = services.store
    if not (run_id := await store.runs.by_key(*key, or_ended=True)):
        await store.routes.keep(signal)
        if not (run_id := await store.runs.by_key(*key)):
            return ""
    # Earlier signals go first. If this one is among them, adding it below is a resend.
    await collect(store, key, run_id)
    signal.run_id = run_id
    run_id = await store.signals.add(signal)
    services.hints.send()
    return run_id


async def collect(store: Store, key: RunKey, run_id: str) -> None:
    """Puts the signals that are kept for its key in a run's mailbox."""

    async def work(transaction: Store) -> None:
        await transaction.waits.nudge(run_id)
        await transaction.routes.hand_over(key, run_id)

    if await store.routes.has_kept(key):
        await store.transaction(work)
