"""A wait for a signal. Signals lie in the run's mailbox until the walk takes one."""

from functools import partial

from engine_service.capacity.slices import compute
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
        if run.origin.key and run.flow.graph.trigger.routes.signal_events:
            not_yet = needs.NotYet(listen.until)
            if run.unstored:
                # It can have the signals that are kept for its key only after its first commit.
                return Report(not_yet, work=partial(self._collect_kept, not_yet))
            await self._collect_kept(not_yet)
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

    async def _collect_kept(self, news: needs.NotYet) -> needs.NotYet:
        """If there are any, this nudges the run, which then looks at its mailbox again."""
        origin = self._run.origin
        key = RunKey(origin.organisation_id, origin.flow, origin.key or "")
        await self._run.with_retries(kept_signals.collect, self._store, key, origin.id)
        return news

    def _in_hand(self) -> list[int]:
        """The signals that the mailbox still holds, but that some wait of this run has."""
        told = (each.id for each in self._run.walk.answers if isinstance(each, needs.Signalled))
        return [*self._run.journal.signals, *told]
