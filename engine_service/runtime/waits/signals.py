"""A wait for a signal. Signals lie in the run's mailbox until the walk takes one."""

from engine_service.capacity.turns import compute
from engine_service.core import needs
from engine_service.core.values import decode
from engine_service.core.walk.continuation import Wait
from engine_service.runtime import kept_signals
from engine_service.runtime.waits.handler import Handler, Report
from engine_service.store.routes import RunKey


class Signals(Handler):
    async def begin(self, wait: Wait) -> Report:
        run, listen = self._run, wait.need
        assert isinstance(listen, needs.Listen)
        if (key := run.origin.key) and run.flow.graph.trigger.routes.signal_events:
            if run.unstored:
                # Some may be kept for its key. It can have them only once it is stored.
                return Report(needs.NotYet(self._clock.now()))
            run_key = RunKey(run.origin.organisation_id, run.origin.flow, key)
            await run.with_retries(kept_signals.collect, self._store, run_key, run.origin.id)
        # Read before the look, or a signal that came in time could be passed over.
        is_overdue = self._clock.now() >= listen.until
        while run.unstored is None and (
            signal := await run.with_retries(
                self._store.signals.oldest,
                run.origin.id,
                listen.name,
                listen.until,
                self._in_hand(),
            )
        ):
            payload = await compute(decode, signal.payload)
            if signal.id not in self._in_hand():  # Else another branch has just got it.
                answer = needs.Signalled(payload, {"name": listen.name}, id=signal.id)
                return Report(answer, signal.received_at)
        if is_overdue:
            return Report(needs.Silence(), listen.until)
        return Report(needs.NotYet(listen.until))

    def _in_hand(self) -> list[int]:
        """The signals that the mailbox still holds, but that some wait of this run has."""
        told = (each.id for each in self._run.walk.answers if isinstance(each, needs.Signalled))
        return [*self._run.journal.signals, *told]
