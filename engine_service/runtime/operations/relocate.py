"""`MoveRun`: puts a parked or failed run on another version of its flow.

It takes no claim. It reads the run, works out the new continuation, and stores that only if the run
is still as it was read.
"""

import asyncio
import contextlib
import hashlib
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from engine_service.capacity.slices import compute
from engine_service.core.faults import Fault
from engine_service.core.findings import Findings, RefusedFor
from engine_service.core.walk import stored, undos
from engine_service.core.walk.continuation import Continuation
from engine_service.core.walk.relocation import History, Relocation
from engine_service.core.walk.reopen import stopped_at, strand_at_fault
from engine_service.runtime import states
from engine_service.runtime.driving.active_run import ActiveRun
from engine_service.runtime.driving.claims import Claim
from engine_service.runtime.operations.shutting_out import ShuttingOut
from engine_service.runtime.services import Services
from engine_service.store import Store
from engine_service.store.commits import part_rows
from engine_service.store.flows import pick
from engine_service.store.grouping import Blob
from engine_service.store.records import Ending, Origin, RunRecord, WaitRow
from engine_service.store.relocations import Rewrite
from engine_service.store.runs import has_ended
from engine_service.store.steps import into_rows
from engine_service.store.tokens import Caller
from ripresa.v1.reason_pb2 import Reason

# Before each try. A run that reads as parked may be held for a moment, to send an approval's mail.
_PAUSES = (0, 0.02, 0.1, 0.4, 1)
_STEPS_IN_A_PAGE = 1_000


class HasChanged(Fault):
    def __init__(self) -> None:
        super().__init__(
            Reason.REASON_MOVE_REFUSED, _cannot("it is running; try once it has parked")
        )


@dataclass
class Plan:
    # As it will be, or as it is if there is nothing to store.
    run: RunRecord
    findings: Findings = field(default_factory=Findings)
    # `None` if a finding is an error, or the run is on that version already.
    rewrite: Rewrite | None = None
    detail: dict[str, int] = field(default_factory=dict)
    shutting_out: ShuttingOut | None = None
    commands_given_up: list[str] = field(default_factory=list)
    permits_given_up: list[int] = field(default_factory=list)

    @property
    def is_due(self) -> bool:
        return bool(self.rewrite and self.rewrite.is_due)

    def insist(self) -> None:
        if self.findings.errors:
            raise RefusedFor(Reason.REASON_MOVE_REFUSED, "cannot move the run", self.findings)

    async def carry_out(self, store: Store, caller: Caller) -> bool:
        """In a transaction. False if the run has changed, and nothing has been written."""
        if self.rewrite is None:
            return True
        if not await store.relocations.rewrite(self.rewrite):
            return False
        if self.shutting_out and not await self.shutting_out.carry_out(store):
            raise HasChanged
        for id in self.commands_given_up:
            await store.commands.cancel(self.run.origin.id, id)
        for position in self.permits_given_up:
            await store.permits.leave(self.run.origin.id, position)
        await store.audit.record(caller, "MoveRun", self.run.origin.id, self.detail)
        return True


async def move(
    services: Services, caller: Caller, run_id: str, version: int, *, fresh_key: bool, dry_run: bool
) -> tuple[RunRecord, Findings, bool]:
    """Also says whether the run was moved."""
    store = services.store
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        record = await store.runs.get(
            run_id, caller.organisation_id, with_input=True, with_continuation=True
        )
        with contextlib.suppress(HasChanged):
            it = await plan(services, caller, record, version, fresh_key=fresh_key)
            if dry_run or it.rewrite is None:
                return record, it.findings, False
            if await store.shared_transaction(record.origin, partial(it.carry_out, caller=caller)):
                if it.is_due:
                    services.hints.send()
                return it.run, it.findings, True
    raise HasChanged


async def plan(
    services: Services,
    caller: Caller,
    record: RunRecord,
    version: int,
    *,
    fresh_key: bool,
    overrules_failure: bool = False,
) -> Plan:
    """With `overrules_failure`, a retry is to skip the visit that failed or to make it anew."""
    origin = record.origin
    if (version := await _version(services, origin, version)) == origin.version:
        return Plan(record)
    if record.state in ("succeeded", "cancelled"):
        raise has_ended(origin.id)
    if record.state == "running":
        raise HasChanged
    assert record.input is not None
    assert record.continuation is not None
    old = await services.graphs.of(origin, None)
    new = await services.graphs.saved(origin.organisation_id, origin.flow, version)
    state = await compute(
        states.load, services.vault, origin.id, record.continuation, old.graph, record.parts
    )
    if state.undoing or (isinstance(record.status, WaitRow) and record.status.undoing):
        raise Fault(Reason.REASON_MOVE_REFUSED, _cannot("it has begun to undo its work"))

    history = History(state, old.graph, new.graph)
    await _read_steps(services.store, origin, history)
    now, overruled = services.clock.now(), stopped_at(strand_at_fault(state))
    relocation = Relocation(
        state,
        old.graph,
        new.graph,
        history,
        services.limits,
        now,
        fresh_key=fresh_key,
        overruled=overruled if overrules_failure else None,
    )

    claim = Claim(origin.id, epoch=0)
    run = await compute(ActiveRun.restored, services, origin, old, record.input, state, claim)
    await compute(relocation.carry_out, run.walk.scope)
    if relocation.findings.errors:
        return Plan(record, relocation.findings)
    savers = [old.saved_by, old.saved_via, new.saved_by, new.saved_via]
    relocation.record(origin.version, version, [caller.name, caller.via], savers)
    shutting_out = ShuttingOut(services, caller, state.involved)
    await shutting_out.examine(state, relocation.findings)
    if relocation.findings.errors:
        return Plan(record, relocation.findings)

    snapshot = states.snapshot(services.vault, origin.id, state, new.graph)
    moved, rewrite = _as_stored(record, version, state, snapshot, relocation)
    detail = {"from": origin.version, "to": version, "fresh_key": fresh_key}
    given_up = relocation.commands_given_up, relocation.permits_given_up
    return Plan(moved, relocation.findings, rewrite, detail, shutting_out, *given_up)


async def _version(services: Services, origin: Origin, wanted: int) -> int:
    if not origin.version:
        raise Fault(Reason.REASON_MOVE_REFUSED, _cannot("its graph is inline, and has no versions"))
    versions = await services.store.flows.versions(origin.organisation_id, origin.flow)
    return pick(versions, origin.flow, wanted)


async def _read_steps(store: Store, origin: Origin, history: History) -> None:
    position = 0
    while True:
        page = await store.steps.page(origin.id, origin.organisation_id, position, _STEPS_IN_A_PAGE)
        await compute(history.add, page.steps)
        if not page.has_more:
            return
        position = page.steps[-1].position + 1


def _as_stored(
    record: RunRecord,
    version: int,
    state: Continuation,
    snapshot: stored.Snapshot,
    relocation: Relocation,
) -> tuple[RunRecord, Rewrite]:
    awaited = () if isinstance(record.status, Ending) else range(state.visits)
    origin = record.origin
    undos_left = undos.count_left(state, awaited)
    status, ended_at, new_ended_at = replace(record.status, undos_left=undos_left), None, None
    if isinstance(status, Ending):
        ended_at = status.ended_at
        status.ended_at = new_ended_at = ended_at + timedelta(microseconds=1)
    rewrite = Rewrite(
        run_id=origin.id,
        organisation_id=origin.organisation_id,
        version=version,
        seen_digest=hashlib.sha256(record.continuation or b"").digest(),
        ended_at=ended_at,
        new_ended_at=new_ended_at,
        continuation=Blob(snapshot.continuation),
        is_due=relocation.is_due,
        undos_left=undos_left,
        steps=into_rows(relocation.steps),
        parts=part_rows(snapshot.new_parts),
        dropped_prefixes=list(snapshot.dropped_prefixes),
    )
    kept = [each for each in record.parts if each.number not in snapshot.dropped_prefixes]
    moved = replace(
        record,
        origin=replace(origin, version=version),
        status=status,
        continuation=snapshot.continuation,
        parts=[*kept, *snapshot.new_parts],
    )
    return moved, rewrite


def _cannot(why: str) -> str:
    return f"cannot move the run: {why}"
