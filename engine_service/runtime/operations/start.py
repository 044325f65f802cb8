"""Starts a run. Nothing is stored, and nothing done, before its first commit."""

import asyncio
from datetime import datetime
from typing import NamedTuple

import msgspec

from engine_service.capacity.memory import Account, current, footprint
from engine_service.capacity.room import Place
from engine_service.capacity.slices import compute
from engine_service.core.events import Event
from engine_service.core.faults import Fault, quote
from engine_service.core.values import Json, decode, same
from engine_service.logs import log_broken
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import ClaimLost
from engine_service.runtime.driving.driver import drive
from engine_service.runtime.services import Services
from engine_service.runtime.waits.queues import park_if_queued
from engine_service.runtime.watching.watchers import ANY, STOPPED, hand_over, stopping
from engine_service.store.commits import FirstCommit
from engine_service.store.database import Unavailable
from engine_service.store.flows import pick
from engine_service.store.grouping import Blob
from engine_service.store.ids import new_id
from engine_service.store.records import Origin, RunRecord
from engine_service.store.tokens import Caller
from ripresa.v1.reason_pb2 import Reason

# Each further try needs another save, or the end of the key's holder, at just the wrong moment.
_MOST_TRIES = 10


class NewRun(msgspec.Struct):
    """What a caller asks to have run."""

    caller: Caller
    flow: str
    input: Json
    input_json: bytes
    request_id: str | None
    # 0 for the newest, and for an inline graph.
    version: int = 0
    graph: bytes | None = None
    labels: dict[str, str] = {}
    not_before: datetime | None = None
    # An event names the version that listens for it, which may have changed by a resend.
    any_version_will_do: bool = False
    # For a key that reads it.
    event: Event | None = None


class Started(NamedTuple):
    record: RunRecord
    by_this_call: bool
    by_this_request_id_earlier: bool


async def start(services: Services, new_run: NewRun, *, detach: bool) -> Started:
    if services.draining.is_set():
        raise stopping()
    organisation_id = new_run.caller.organisation_id
    launch, size = (
        _Launch(services, new_run),
        footprint(new_run.input_json) + len(new_run.graph or b""),
    )
    place, account = services.admission.admit_run(
        organisation_id, new_run.graph or new_run.flow, size
    )
    # In a task of its own, as the run must go on if its caller hangs up.
    services.walks.spawn(launch.run(place, account))
    run = await services.watchers.until(
        ANY if detach else STOPPED, await launch.answer, organisation_id, launch.first_sight
    )
    return Started(run, run.origin.id == launch.run_id, launch.was_started_earlier)


class _Launch:
    """Counts on the usual case, a new request and a cached version, and asks only if refused."""

    def __init__(self, services: Services, new_run: NewRun) -> None:
        self._services = services
        self._new_run = new_run
        self._organisation_id = new_run.caller.organisation_id
        self._starts_at = new_run.not_before or services.clock.now()
        self._key: str | None = None
        self.run_id = new_id(self._starts_at)
        self._is_stored = self.was_started_earlier = False
        self._callers_account = current()
        # The id of the run that the caller gets. Cancelled if the caller hangs up.
        self.answer: asyncio.Future[str] = asyncio.Future()
        self.first_sight: RunRecord | None = None

    async def run(self, place: Place, account: Account) -> None:
        try:
            with place, account:
                await self._store_and_drive()
        except Exception as error:
            if not self.answer.done():
                self.answer.set_exception(error)
            elif not isinstance(error, ClaimLost if self._is_stored else Fault):
                log_broken(self.run_id)

    def _stored(self, run: RunRecord) -> None:
        self._is_stored = True
        if not self.answer.done():
            self.first_sight = hand_over(run, self._callers_account)
            self.answer.set_result(run.origin.id)

    async def _store_and_drive(self) -> None:
        cache, new_run = self._services.graphs.versions, self._new_run
        flow = (self._organisation_id, new_run.flow)
        versions = await cache(*flow) if new_run.graph is None else range(0)
        for _ in range(_MOST_TRIES):
            try:
                active = await self._begin(versions)
                with self._services.claims.holding(active.claim):
                    now, trace = self._services.clock.now(), new_run.caller.trace
                    if not await park_if_queued(active, now, trace):
                        await drive(active, now, trace)
                return
            except (Fault, ClaimLost) as error:
                if self._is_stored or isinstance(error, Unavailable):
                    raise
                refusal = error
            if run := await self._stored_already():
                self._stored(run)
                return
            stale = versions
            if new_run.graph is None:
                cache.cache_invalidate(*flow)
                versions = await cache(*flow)
            if versions == stale and isinstance(refusal, Fault):
                raise refusal
        raise Unavailable

    async def _begin(self, versions: range) -> ActiveRun:
        new_run, caller = self._new_run, self._new_run.caller
        version = pick(versions, new_run.flow, new_run.version) if new_run.graph is None else 0
        origin = Origin(
            id=self.run_id,
            organisation_id=self._organisation_id,
            flow=new_run.flow,
            version=version,
            labels=new_run.labels,
            key=None,
            parent_run_id=None,
            callers=[],
            started_by=caller.name,
            started_via=caller.via,
            started_at=self._starts_at,
        )
        flow = await self._services.graphs.of(origin, new_run.graph, is_stored=False)
        if flow.graph.trigger.subflow_only:
            message = f"{quote(new_run.flow)} can only be started by a `subflow` node"
            raise Fault(Reason.REASON_SUBFLOW_ONLY, message)
        if flow.graph.trigger.reads_input:
            origin.key = self._key = await compute(
                flow.graph.trigger.admit, new_run.input, new_run.event
            )
        first = FirstCommit(
            Blob(new_run.input_json), not new_run.version, new_run.graph, new_run.request_id
        )
        active = ActiveRun.new(
            self._services, origin, flow, new_run.input, first, new_run.not_before
        )
        active.on_stored = self._stored
        return active

    async def _stored_already(self) -> RunRecord | None:
        """The request's earlier run; this very run, if an answer was lost; or the key's holder."""
        runs, new_run, organisation_id = (
            self._services.store.runs,
            self._new_run,
            self._organisation_id,
        )
        if new_run.request_id and (
            earlier := await runs.by_request(organisation_id, new_run.request_id)
        ):
            versions_agree = new_run.any_version_will_do or not (
                new_run.version and earlier.version
            )
            if not (
                earlier.flow == new_run.flow
                and (earlier.graph == new_run.graph or earlier.version is None)
                and (versions_agree or new_run.version == earlier.version)
                and await compute(lambda: same(decode(earlier.input), new_run.input))
            ):
                message = f"the request_id has started run {earlier.id}, with another flow or input"
                raise Fault(Reason.REASON_REQUEST_ID_REUSED, message, run_id=earlier.id)
            self.was_started_earlier = earlier.version is not None
            record = await runs.find(earlier.id, organisation_id)
        elif (record := await runs.find(self.run_id, organisation_id)) is None and (
            holder := self._key and await runs.by_key(organisation_id, new_run.flow, self._key)
        ):
            if new_run.request_id:
                await runs.join_request(
                    organisation_id, new_run.request_id, holder, new_run.input_json
                )
            record = await runs.find(holder, organisation_id)
        return record
