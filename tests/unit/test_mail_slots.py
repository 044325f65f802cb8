import asyncio
import contextlib
from datetime import timedelta

import pytest

from engine_service.effects import mail_slots
from engine_service.effects.mail_slots import MailBusy, MailSlots


def test_a_small_burst_waits_its_turn_and_the_rest_is_turned_away():
    async def send(slots):
        async with slots.take(1):
            await asyncio.sleep(0)

    async def burst(slots):
        return await asyncio.gather(*(send(slots) for _ in range(1_000)), return_exceptions=True)

    turned_away = [each for each in asyncio.run(burst(MailSlots())) if each]
    assert len(turned_away) == 1_000 - 8 - 64
    # They are to come back 10 ms apart, and not all within the first second.
    assert 5 < turned_away[-1].pause(timedelta()).total_seconds() <= 9.28


def test_an_organisation_takes_as_many_connections_as_it_leaves_free(monkeypatch):
    monkeypatch.setattr(mail_slots, "_PATIENCE_SECONDS", 0)

    async def take_all(slots):
        async with contextlib.AsyncExitStack() as held:
            for organisation_id, share in enumerate([8, 4, 2, 1, 1]):
                for _ in range(share):
                    await held.enter_async_context(slots.take(organisation_id))
                with pytest.raises(MailBusy):
                    await held.enter_async_context(slots.take(organisation_id))

    asyncio.run(take_all(MailSlots()))
