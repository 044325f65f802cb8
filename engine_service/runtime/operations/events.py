"""Gives an event to the flows that listen for it. It may start a run of each, and signal others."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, TypeVar

import msgspec

from engine_service.capacity.room import Overloaded
from engine_service.capacity.slices import compute
from engine_service.core.events import Event, SignalTarget
from engine_service.core.faults import Fault, quote
from engine_service.core.values import encode
from engine_service.runtime.kept_signals import send_or_keep
from engine_service.runtime.operations.start import NewRun, start
from engine_service.runtime.services import Services
from engine_service.runtime.watching.watchers import stopping
from engine_service.store.database import Unavailable
from engine_service.store.grouping import Blob
from engine_service.store.records import RunRecord
from engine_service.store.routes import RunKey
from engine_service.store.signals import Signal
from engine_service.store.tokens import Caller
from engine_service.store.webhooks import WEBHOOK
from ripresa.v1.reason_pb2 import Reason

T = TypeVar("T")

# How many flows are started at a time. Each run takes memory for the payload, so there might never
# be room for all of them at once.
_AT_ONCE = 16


class Target(NamedTuple):
    """One thing that an event does: it starts a flow, or with `signal` signals one of its runs."""

    flow: str
    version: int
    signal: SignalTarget | None = None


class Fired(msgspec.Struct):
    runs: dict[Target, RunRecord] = {}
    # Those of `runs` that the event did not start: they held its key already.
    key_holders: set[Target] = set()
    # And those that an earlier call with this request id has started.
    started_earlier: set[Target] = set()
    # The run that has each signal, or "" if it is kept for one.
    signals: dict[Target, str] = {}
    # One flow's refusal does not stop the others.
    refusals: dict[Target, Fault] = {}


class Firing:
    """`find_targets`, and then `reach` all of them or some."""

    def __init__(
        self, services: Services, caller: Caller, event: Event, payload: bytes, request_id: str
    ) -> None:
        """With a `request_id`, no target is reached twice."""
        self._services, self._caller = services, caller
        self._event, self._payload, self._request_id = event, payload, request_id
        self._fired = Fired()

    async def find_targets(self) -> list[Target]:
        services, organisation_id, event = self._services, self._caller.organisation_id, self._event
        listeners = await services.store.routes.listening(organisation_id, event.name)
        if listeners.is_webhook and WEBHOOK not in self._caller.roles:
            message = f"only the webhook {quote(event.name)} can fire the event of that name"
            raise Fault(Reason.REASON_PERMISSION_DENIED, message)
        targets = []
        for flow, version in listeners.versions.items():
            try:
                loaded = await services.graphs.saved(organisation_id, flow, version)
                match = await compute(loaded.graph.trigger.routes.match, event)
            except Fault as fault:
                self._refuse(Target(flow, version), fault)
            else:
                targets += [Target(flow, version)] * match.starts
                targets += [Target(flow, version, signal) for signal in match.signals]
        return targets

    async def reach(self, targets: list[Target]) -> Fired:
        """Starts come first, as a signal may be for a run that this very event starts."""
        self._fired.runs = await self._each(self._start, (t for t in targets if not t.signal))
        self._fired.signals = await self._each(self._signal, (t for t in targets if t.signal))
        return self._fired

    async def _each(
        self, act: Callable[[Target], Awaitable[T]], targets: Iterable[Target]
    ) -> dict[Target, T]:
        turns = asyncio.Semaphore(_AT_ONCE)

        async def act_on(target: Target) -> dict[Target, T]:
            try:
                async with turns:
                    return {target: await act(target)}
            except Fault as fault:
                self._refuse(target, fault)
                return {}

        results = await asyncio.gather(*map(act_on, targets))
        return {target: result for each in results for target, result in each.items()}

    async def _start(self, target: Target) -> RunRecord:
        event = self._event
        # One request id for each flow, in a form that no caller can send.
        own_id = (
            f"{self._request_id}\x1f{event.name}\x1f{target.flow}" if self._request_id else None
        )
        new_run = NewRun(
            self._caller,
            target.flow,
            event.payload,
            self._payload,
            own_id,
            target.version,
            any_version_will_do=True,
            event=event,
        )
        started = await start(self._services, new_run, detach=True)
        if not started.by_this_call:
            fired, is_repeat = self._fired, started.by_this_request_id_earlier
            (fired.started_earlier if is_repeat else fired.key_holders).add(target)
        return started.record

    async def _signal(self, target: Target) -> str:
        assert target.signal
        key = RunKey(self._caller.organisation_id, target.flow, target.signal.key)
        event, name = self._event.name, target.signal.name
        digest = hashlib.sha256(encode([self._request_id, event, name])).hexdigest()
        own_id = f"\x1f{digest}" if self._request_id else None
        signal = Signal(
            key.organisation_id, "", key.flow, key.key, name, Blob(self._payload), own_id, event
        )
        return await send_or_keep(self._services, key, signal)

    def _refuse(self, target: Target, fault: Fault) -> None:
        """The engine's own trouble is no flow's refusal, and fails the whole call."""
        if isinstance(fault, Unavailable | Overloaded):
            raise fault
        if self._services.draining.is_set():
            raise stopping()  # Whatever the fault, as the other flows still need the event.
        self._fired.refusals[target] = fault
