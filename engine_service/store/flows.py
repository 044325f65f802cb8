"""Flows and their versions."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from engine_service.core.faults import Fault, quote
from engine_service.core.graph.ties import Callee
from engine_service.store import ids
from engine_service.store.database import Session
from engine_service.store.grouping import GroupedLookup, as_json
from engine_service.store.rows import reader
from engine_service.store.statements import statements
from engine_service.store.tokens import Caller
from ripresa.v1.reason_pb2 import Reason

_SQL = statements("flows")
_MOST_COUNTED = 1_000


class FlowRow(msgspec.Struct):
    organisation_id: int
    name: str
    # The versions that can be started. Deleting the flow moves `oldest` past `newest`.
    oldest: int
    newest: int
    event: str | None
    # The cron fields, a space and the time zone.
    schedule: str | None
    # For a schedule: when it next fires, the run that is parked until then, and the one before.
    tick: datetime | None
    next_run_id: str | None
    last_run_id: str | None
    paused_by: str | None
    # The newest version's limits, by rule.
    concurrency: dict[str, int] | None

    @property
    def exists(self) -> bool:
        return self.newest >= self.oldest

    @property
    def next_tick(self) -> datetime | None:
        return self.tick if self.next_run_id and not self.paused_by else None


class FlowVersion(msgspec.Struct):
    name: str
    version: int
    saved_by: str
    saved_via: str
    saved_at: datetime
    graph: bytes = b""


class Activity(msgspec.Struct):
    """How a flow's runs stand."""

    name: str
    unfinished: int
    queued: int
    failed: int
    # The newest of those that failed.
    failed_run_id: str | None
    failed_at: datetime | None


_read_activity = reader(Activity)
_read_flow = reader(FlowRow)
_read_version = reader(FlowVersion)
_read_listed_version = reader(FlowVersion, stop_at="graph")


class Flows:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._versions = GroupedLookup(session, _SQL["versions"])
        self._reads = GroupedLookup(session, _SQL["read"])

    async def versions(self, organisation_id: int, name: str) -> range:
        """The versions that can be started. Empty if there is no such flow."""
        row = await self._versions.submit({"organisation_id": organisation_id, "name": name})
        return range(row.oldest, row.newest + 1) if row else range(0)

    async def read(self, organisation_id: int, name: str, version: int) -> FlowVersion:
        """Reads a deleted flow's versions too."""
        row = await self._reads.read_sized(
            {"organisation_id": organisation_id, "name": name, "version": version}
        )
        if row is None:
            raise no_flow(name, version)
        return _read_version(row)

    async def lock(self, organisation_id: int, name: str) -> FlowRow:
        [row] = await self._session.fetch(_SQL["lock"], organisation_id=organisation_id, name=name)
        return _read_flow(row)

    async def rows(self, organisation_id: int, names: list[str]) -> dict[str, FlowRow]:
        rows = await self._session.fetch(_SQL["rows"], organisation_id=organisation_id, names=names)
        return {row.name: _read_flow(row) for row in rows}

    async def update(self, flow: FlowRow) -> None:
        limits = {"concurrency": flow.concurrency and as_json(flow.concurrency)}
        await self._session.fetch(_SQL["update"], **msgspec.structs.asdict(flow) | limits)

    async def add_version(
        self, caller: Caller, name: str, version: int, graph: bytes, calls: list[Callee]
    ) -> None:
        await self._session.fetch(
            _SQL["add_version"],
            organisation_id=caller.organisation_id,
            name=name,
            version=version,
            graph=graph,
            calls=as_json(calls),
            saved_by=caller.name,
            saved_via=caller.via,
        )

    async def page(self, organisation_id: int, after: str, count: int) -> list[FlowVersion]:
        rows = await self._session.search(
            _SQL["list"], organisation_id=organisation_id, after=after, count=count
        )
        return [_read_listed_version(row) for row in rows]

    async def activity(
        self, organisation_id: int, names: list[str], since: datetime
    ) -> dict[str, Activity]:
        """Failures count only among the runs that were started `since`."""
        rows = await self._session.search(
            _SQL["activity"],
            organisation_id=organisation_id,
            names=names,
            first_id=ids.first_id_at(since),
            most=_MOST_COUNTED,
        )
        return {row.name: _read_activity(row) for row in rows}

    async def page_of_versions(
        self, organisation_id: int, name: str, versions: range, count: int
    ) -> list[FlowVersion]:
        rows = await self._session.search(
            _SQL["list_versions"],
            organisation_id=organisation_id,
            name=name,
            oldest=versions.start,
            before=versions.stop,
            count=count,
        )
        return [_read_listed_version(row) for row in rows]

    async def calls(
        self, organisation_id: int, wanted: Iterable[Callee]
    ) -> dict[Callee, list[Callee]]:
        """Who calls whom: every newest version, and the older ones that those or `wanted` name."""
        known: dict[Callee, list[Callee]] = {}
        asked, named = set[Callee](), set(wanted)
        rows = await self._session.fetch(_SQL["newest_calls"], organisation_id=organisation_id)
        while True:
            for row in rows:
                callees = [Callee(flow, version) for flow, version in row.calls]
                known[Callee(row.name, row.version)] = callees
                named.update(callees)
            if not (pinned := {callee for callee in named - asked if callee.version}):
                return known
            asked |= pinned
            rows = await self._session.fetch(
                _SQL["pinned_calls"],
                organisation_id=organisation_id,
                rows=as_json([{"name": name, "version": version} for name, version in pinned]),
            )


def pick(versions: range, name: str, version: int) -> int:
    """The version asked for, or for 0 the newest."""
    if not versions or (version and version not in versions):
        raise no_flow(name, version)
    return version or versions[-1]


def no_flow(name: str, version: int = 0) -> Fault:
    which = f"version {version} of " if version else ""
    return Fault(Reason.REASON_FLOW_NOT_FOUND, f"no {which}flow {quote(name)}")
