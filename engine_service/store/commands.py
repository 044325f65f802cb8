"""The commands of agents that call in. `sql/commands.sql` lists the states that they go through.

What this module gives is never sealed, and nor is a result that it is given.
"""

import time
import uuid
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from engine_service.core import limits
from engine_service.store.database import Session
from engine_service.store.grouping import Blob, GroupedLookup, GroupedStatement, as_json
from engine_service.store.rows import Row, reader
from engine_service.store.sealing import RunSeal
from engine_service.store.statements import statements
from engine_service.store.vault import Vault

_SQL = statements("commands")

# The origin of every connection whose agents call in.
PULL = "pull://"
# In one `take`, unless the first command alone is larger.
_MOST_BYTES = 1 * limits.MIB
MOST_LAPSES_AT_ONCE = 1_000
# An engine whose claims are set shorter than this shortens its leases too.
_LEASE = timedelta(seconds=10)
# For so many leases, a `take` that got no answer may yet reach the database.
_LEASES_TO_ARRIVE = 6


class AgentPool(NamedTuple):
    """The agents that call in for the commands of one connection."""

    organisation_id: int
    connection: str


class NewCommand(msgspec.Struct, omit_defaults=True):
    id: str
    connection: str
    name: bytes
    arguments: Blob
    idempotency_key: str
    trace_parent: str
    timeout_seconds: float
    at_most_once: bool
    sensitive: bool
    key_id: str | None = None

    def seal(self, seal: RunSeal) -> None:
        self.arguments = Blob(seal.seal_command(self.id, "arguments", self.arguments))
        self.key_id = seal.key_id


class HandOut(msgspec.Struct):
    run_id: str
    id: str
    hand_outs: int
    name: bytes
    arguments: bytes
    idempotency_key: str
    trace_parent: str
    timeout: timedelta
    is_sealed: bool


class Lease(msgspec.Struct):
    """What an agent says that it holds."""

    organisation_id: int
    connection: str
    run_id: str
    id: str
    hand_outs: int


class Renewal(Lease):
    progress: Blob | None


class Result(Lease):
    # Whether its command is, and so whether the answer is to be. It is refused if this is wrong.
    is_sealed: bool
    # `succeeded` or `failed`.
    state: str
    answer: Blob


class Verdict(Enum):
    """What has become of a result."""

    STORED = auto()
    STORED_BEFORE = auto()
    REFUSED = auto()
    # Its lease holds, but only an engine that has its command's key can store it.
    KEY_MISSING = auto()


class CommandRecord(msgspec.Struct):
    state: str
    hand_outs: int
    is_cancelled: bool
    ended_at: datetime | None
    answer: bytes | None


class CommandSummary(msgspec.Struct):
    """What callers may see of a command."""

    id: str
    connection: str
    state: str
    hand_outs: int
    progress: bytes | None
    has_agent: bool


_read_hand_out = reader(HandOut)
_read_record = reader(CommandRecord)
_read_summary = reader(CommandSummary)


def _read_verdict(row: Row | None) -> Verdict:
    if row is None:
        return Verdict.REFUSED
    if row.lacks_key:
        return Verdict.KEY_MISSING
    return Verdict.STORED if row.is_new else Verdict.STORED_BEFORE


class Commands:
    def __init__(self, session: Session, claim: timedelta, vault: Vault) -> None:
        self._session, self._vault = session, vault
        # One text, since a statement with a list among its parameters does not keep its cursor.
        self._key_ids = " ".join(vault.key_ids)
        self.lease = min(claim, _LEASE)
        self._renewals = GroupedStatement(session, _SQL["renew"], lease=self.lease)
        self._results = GroupedStatement(session, _SQL["finish"], key_ids=self._key_ids)
        self._cancels = GroupedStatement(session, _SQL["cancel"])
        self._reads = GroupedLookup(session, _SQL["read"])
        # The sendings of `take` that got no answer, and until when to look for what they took.
        self._unanswered: dict[uuid.UUID, float] = {}

    # For agents

    async def take(self, pool: AgentPool, most: int) -> list[HandOut]:
        sendings: list[uuid.UUID] = []

        def parameters() -> dict[str, object]:
            sendings.append(uuid.uuid4())
            return {
                **pool._asdict(),
                "most": most,
                "most_bytes": _MOST_BYTES,
                "lease": self.lease,
                "key_ids": self._key_ids,
                "sending": sendings[-1],
            }

        try:
            rows = await self._session.fetch_afresh(_SQL["take"], parameters)
            sendings.pop()
        finally:
            until = time.monotonic() + _LEASES_TO_ARRIVE * self.lease.total_seconds()
            self._unanswered |= dict.fromkeys(sendings, until)
        taken = [_read_hand_out(row) for row in rows]
        for each in taken:
            if each.is_sealed:
                seal = RunSeal(self._vault, each.run_id)
                each.arguments = seal.open_command(each.id, "arguments", each.arguments)
        return taken

    async def requeue(self) -> None:
        """Undoes the hand-outs that this engine never heard of, and so gave to no agent."""
        if self._unanswered:
            now, asked = time.monotonic(), list(self._unanswered)
            await self._session.fetch(_SQL["requeue"], sendings=asked)
            for sending in asked:
                if self._unanswered[sending] < now:
                    del self._unanswered[sending]

    async def renew(self, renewals: Sequence[Renewal]) -> list[bool]:
        """For each, whether its agent is to go on."""
        size = sum(len(each.progress or b"") for each in renewals)
        return [row is None for row in await self._renewals.submit_together(renewals, size)]

    async def finish(self, results: Sequence[Result]) -> list[Verdict]:
        size = sum(len(each.answer) for each in results)
        rows = await self._results.submit_together([*map(self._as_stored, results)], size)
        return [_read_verdict(row) for row in rows]

    def _as_stored(self, result: Result) -> Result:
        if not result.is_sealed:
            return result
        answer = b""  # With no key it cannot be stored, and the statement only judges its lease.
        if self._vault.has_key:
            seal = RunSeal(self._vault, result.run_id)
            answer = seal.seal_command(result.id, "answer", result.answer)
        return msgspec.structs.replace(result, answer=Blob(answer))

    async def note_agent(self, pool: AgentPool) -> bool:
        """Returns whether the pool's oldest command waits for a key that this engine lacks."""
        row = await self._session.one(_SQL["note_agent"], **pool._asdict(), key_ids=self._key_ids)
        return bool(row and row.lacks_key)

    async def with_queued(self, pools: Collection[AgentPool]) -> list[AgentPool]:
        asked = as_json([each._asdict() for each in pools])
        rows = await self._session.fetch(_SQL["with_queued"], rows=asked, key_ids=self._key_ids)
        return [AgentPool(row.organisation_id, row.connection) for row in rows]

    async def lapse(self, run_out_by: datetime | None) -> int:
        """Returns how many commands it has ended or queued again.

        It sees to those that have timed out, and to the leases that had run out by this time.
        """
        [row] = await self._session.fetch(
            _SQL["lapse"],
            origin=PULL,
            run_out_by=run_out_by,
            most=MOST_LAPSES_AT_ONCE,
            most_hand_outs=limits.HAND_OUTS,
        )
        return int(row.count)

    # For runs

    async def read(self, run_id: str, id: str) -> CommandRecord | None:
        """Raises `Unreadable` for an answer that no key opens."""
        if (row := await self._reads.read_sized({"run_id": run_id, "id": id})) is None:
            return None
        record = _read_record(row)
        if row.is_sealed and record.answer:
            record.answer = RunSeal(self._vault, run_id).open_command(id, "answer", record.answer)
        return record

    async def ended(self, run_ids: Mapping[str, str]) -> list[str]:
        """Takes the run of each command, and gives the commands that have ended or are gone."""
        asked = as_json([{"run_id": run_id, "id": id} for id, run_id in run_ids.items()])
        return [row.id for row in await self._session.fetch(_SQL["ended"], rows=asked)]

    async def cancel(self, run_id: str, id: str | None = None) -> None:
        """Withdraws a command that is queued. One that is out gets no further lease."""
        await self._cancels.submit({"run_id": run_id, "id": id})

    async def of_run(self, run_id: str) -> dict[str, CommandSummary]:
        rows = await self._session.fetch(_SQL["of_run"], run_id=run_id, silence=self.lease)
        return {row.id: _read_summary(row) for row in rows}
