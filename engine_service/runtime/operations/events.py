"""Starts the flows that listen for an event."""

import asyncio

from engine_service.capacity.room import Overloaded
from engine_service.core.faults import Fault
from engine_service.core.values import Json
from engine_service.runtime.operations.start import NewRun, start
from engine_service.runtime.services import Services
from engine_service.store.database import Unavailable
from engine_service.store.records import RunRecord
from engine_service.store.tokens import Caller

# How many flows are started at a time. Each run takes memory for the payload, so there might never
# be room for all of them at once.
_AT_ONCE = 16


async def fire(
    services: Services,
    caller: Caller,
    event: str,
    payload: tuple[Json, bytes],
    request_id: str | None,
) -> dict[str, RunRecord | Fault]:
    """By flow, its run or why it has none. One flow's refusal does not stop the others."""
    turns = asyncio.Semaphore(_AT_ONCE)

    async def start_one(flow: str, version: int) -> RunRecord | Fault:
        # One request id for each flow, in a form that no caller can send.
        own_id = f"{request_id}\x1f{event}\x1f{flow}" if request_id else None
        new_run = NewRun(caller, flow, *payload, own_id, version, any_version_will_do=True)
        try:
            async with turns:
                return (await start(services, new_run, detach=True)).record
        except Fault as fault:
            if isinstance(fault, Unavailable | Overloaded) or services.draining.is_set():
                raise
            return fault

    listening = await services.store.flows.listening(caller.organisation_id, event)
    results = await asyncio.gather(*(start_one(*each) for each in listening.items()))
    return dict(zip(listening, results, strict=True))
