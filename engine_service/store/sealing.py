"""Encrypts the state of runs that hold something from a `sensitive` node.

The whole continuation is sealed, and each of its parts, as a secret may have been copied into any
variable, loop or undo. Each says by its first bytes whether it is sealed, so a run may have both
kinds, and one that has nothing sealed pays only for a look at those bytes.
"""

from collections.abc import AsyncIterator, Sequence

from engine_service.core.faults import Fault
from engine_service.core.pacing import pace
from engine_service.core.walk.prefixes import Part
from engine_service.core.walk.stored import Unreadable
from engine_service.core.walk.stored.envelope import SEALED_START, in_envelope, out_of_envelope
from engine_service.store import ids
from engine_service.store.database import Session
from engine_service.store.statements import statements
from engine_service.store.vault import KeyMissing, Vault
from ripresa.v1.reason_pb2 import Reason
from service_common.waits import NO_KEY_FOR_RUN

_SQL = statements("sealing")

# A part that is not sealed is a piece of JSON, which never holds this byte.
_SEALED_PART = b"\0"
_RUNS_AT_A_TIME = 2_000


def is_sealed(continuation: bytes) -> bool:
    return continuation.startswith(SEALED_START)


class RunSeal:
    """What it seals opens only in the same place of the same run."""

    def __init__(self, vault: Vault, run_id: str) -> None:
        # AES-GCM is good for only 2^32 messages under one key, and every commit is one.
        self._vault = vault.derived(f"run {run_id}".encode())

    def seal(self, continuation: bytes) -> bytes:
        return in_envelope(self._vault.seal(continuation, b""))

    def open(self, continuation: bytes) -> bytes:
        if not is_sealed(continuation):
            return continuation
        return self._open(out_of_envelope(continuation), b"")

    def seal_parts(self, parts: Sequence[Part]) -> list[Part]:
        return [
            _with(part, _SEALED_PART + self._vault.seal(part.data, _place(part))) for part in parts
        ]

    def open_parts(self, parts: Sequence[Part]) -> list[Part]:
        return [
            _with(part, self._open(part.data[1:], _place(part)))
            if part.data.startswith(_SEALED_PART)
            else part
            for part in parts
        ]

    def _open(self, sealed: bytes, place: bytes) -> bytes:
        try:
            return self._vault.open(sealed, place)
        except KeyMissing:
            raise Unreadable(Reason.REASON_SECRET_KEY_MISSING, NO_KEY_FOR_RUN) from None


def opened(vault: Vault, run_id: str, continuation: bytes) -> bytes:
    return RunSeal(vault, run_id).open(continuation) if is_sealed(continuation) else continuation


def _with(part: Part, data: bytes) -> Part:
    pace()
    return Part(part.number, part.index, data)


def _place(part: Part) -> bytes:
    return f"part {part.number} {part.index}".encode()


async def rotate(session: Session, vault: Vault) -> tuple[int, list[str]]:
    """Puts every sealed run under the first key. Gives how many, and those that no key opens.

    Engines go on meanwhile, so call it outside a transaction: it then holds one row at a time.
    """
    count, unopened = 0, []
    async for run_id in _sealed_runs(session):
        try:
            await _rotate_run(session, RunSeal(vault, run_id), run_id)
            count += 1
        except Fault as fault:
            if fault.reason != Reason.REASON_SECRET_KEY_MISSING:
                raise
            unopened.append(run_id)
    return count, unopened


async def _sealed_runs(session: Session) -> AsyncIterator[str]:
    after = ids.FIRST
    while rows := await session.search(
        _SQL["runs"], after=after, count=_RUNS_AT_A_TIME, start=SEALED_START
    ):
        after = rows[-1].id
        for row in rows:
            if row.is_sealed:
                yield row.id


async def _rotate_run(session: Session, seal: RunSeal, run_id: str) -> None:
    # The wait row comes first: if the run is ended from outside meanwhile, its continuation is
    # copied to `runs` as it is. Whatever else changes it is an engine, sealing under the first key.
    for table in ("wait", "run"):
        row = await session.one(_SQL[f"read_{table}"], run_id=run_id)
        if row and is_sealed(old := row.continuation or b""):
            new = seal.seal(seal.open(old))
            await session.fetch(_SQL[f"replace_{table}"], run_id=run_id, old=old, new=new)
    for place in await session.fetch(_SQL["parts"], run_id=run_id):
        which = {"run_id": run_id, "number": place.number, "index": place.index}
        if row := await session.one(_SQL["read_part"], **which):
            [part] = seal.seal_parts(seal.open_parts([Part(place.number, place.index, row.data)]))
            await session.fetch(_SQL["replace_part"], old=row.data, new=part.data, **which)
