"""A run while this engine has it."""

from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from typing import TypeVar, TypeVarTuple

from msgspec import Struct, field

from engine_service.capacity.memory import footprint
from engine_service.core.times import ZERO
from engine_service.core.values import Json, decode
from engine_service.core.walk import Walk
from engine_service.core.walk.continuation import Continuation
from engine_service.core.walk.origin import as_read
from engine_service.runtime.driving.claims import Claim
from engine_service.runtime.driving.journal import Journal
from engine_service.runtime.graphs import LoadedFlow
from engine_service.runtime.services import Services
from engine_service.store.commits import FIRST_EPOCH, FirstCommit
from engine_service.store.records import Origin, RunRecord

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class ActiveRun(Struct):
    services: Services
    origin: Origin
    flow: LoadedFlow
    walk: Walk
    claim: Claim
    input: Json
    input_footprint: int
    journal: Journal = field(default_factory=Journal)
    # The number of its last commit.
    commits: int = 0
    # How many resumes in a row have broken. Any progress sets this back.
    attempts: int = 0
    # What its first commit has to add. `None` once the run is stored.
    unstored: FirstCommit | None = None
    on_stored: Callable[[RunRecord], object] | None = None
    # The run that is driving it, and stands still meanwhile.
    parent: "ActiveRun | None" = None
    # The stored commands, and those in the journal, that its handler has met.
    command_ids: set[str] = set()
    # How long it stays for news after it has moved, before it parks.
    linger: timedelta = ZERO
    # Whether it has joined a queue.
    has_places: bool = False
    # The memory that it held when its driver last measured that.
    footprint: int = 0

    @classmethod
    def new(
        cls,
        services: Services,
        origin: Origin,
        flow: LoadedFlow,
        input: Json,
        first: FirstCommit,
        not_before: datetime | None = None,
    ) -> "ActiveRun":
        now = services.clock.now()
        state = Continuation.fresh(flow.graph, now, not_before)
        facts = _as_read(origin) if flow.graph.reads_run else None
        walk = Walk(flow.graph, origin.id, input, services.limits, now, state, facts)
        claim = Claim(origin.id, FIRST_EPOCH, is_stored=False)
        return cls(
            services, origin, flow, walk, claim, input, footprint(first.input), unstored=first
        )

    @classmethod
    def restored(
        cls,
        services: Services,
        origin: Origin,
        flow: LoadedFlow,
        input: bytes,
        state: Continuation,
        claim: Claim,
    ) -> "ActiveRun":
        now, value = services.clock.now(), decode(input)
        walk = Walk(flow.graph, origin.id, value, services.limits, now, state, _as_read(origin))
        return cls(services, origin, flow, walk, claim, value, footprint(input))

    def with_retries(
        self, action: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> Awaitable[T]:
        """Retries while the database is down. Until a run is stored, its caller is told instead."""
        if self.unstored is None:
            return self.services.claims.retry_while_database_is_down(action, *arguments)
        return self.parent.with_retries(action, *arguments) if self.parent else action(*arguments)


def _as_read(origin: Origin) -> dict[str, Json]:
    return as_read(origin.started_at, origin.key, origin.labels)
