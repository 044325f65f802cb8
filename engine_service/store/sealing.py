"""Encrypts the state and the commands of runs that hold something from a `sensitive` node.

The whole continuation is sealed, and each of its parts, as a secret may have been copied into any
variable, loop or undo. Each says by its first bytes whether it is sealed, so a run may have both
kinds, and one that has nothing sealed pays only for a look at those bytes.

An agent's answer may begin with any bytes, so a command says in its `key_id` whether it is sealed.
"""

from collections.abc import AsyncIterator, Sequence
from typing import Literal

from engine_service.core.faults import Fault
from engine_service.core.pacing import pace
from engine_service.core.walk.prefixes import Part
from engine_service.core.walk.stored import Unreadable
from engine_service.core.walk.stored.envelope import SEALED_START, in_envelope, out_of_envelope
from engine_service.store import ids
from engine_service.store.database import Session
from engine_service.store.rows import Row
from engine_service.store.statements import statements
from engine_service.store.vault import KeyMissing, Vault
from ripresa.v1.reason_pb2 import Reason
from service_common.waits import NO_KEY_FOR_RUN

_SQL = statements("sealing")

# A part that is not sealed is a piece of JSON, which never holds this byte.
_SEALED_PART = b"\0"
_RUNS_AT_A_TIME = 2_000

_Column = Literal["arguments", "answer"]


def is_sealed(continuation: bytes) -> bool:
    return continuation.startswith(SEALED_START)


class RunSeal:
    """What it seals opens only in the same place of the same run."""

    def __init__(self, vault: Vault, run_id: str) -> None:
        # AES-GCM is good for only 2^32 messages under one key, and every commit is one.
        self._vault = vault.derived(f"run {run_id}".encode())

    @property
    def key_id(self) -> str:
        """Of the key that it seals under."""
        return self._vault.key_ids[0]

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

    def seal_command(self, id: str, column: _Column, data: bytes) -> bytes:
        return self._vault.seal(data, f"command {id} {column}".encode())

    def open_command(self, id: str, column: _Column, sealed: bytes) -> bytes:
        return self._open(sealed, f"command {id} {column}".encode())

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
    async for run in _sealed_runs(session):
        seal = RunSeal(vault, run.id)
        try:
            if run.is_sealed:
                await _rotate_state(session, seal, run.id)
            for id in run.commands:
                await _rotate_command(session, seal, run.id, id)
            count += 1
        except Fault as fault:
            if fault.reason != Reason.REASON_SECRET_KEY_MISSING:
                raise
            unopened.append(run.id)
    return count, unopened


async def _sealed_runs(session: Session) -> AsyncIterator[Row]:
    """Those whose state is sealed, or one of whose commands is."""
    after = ids.FIRST
    while rows := await session.search(
        _SQL["runs"], after=after, count=_RUNS_AT_A_TIME, start=SEALED_START
    ):
        after = rows[-1].id
        for row in rows:
            if row.is_sealed or row.commands:
                yield row


async def _rotate_state(session: Session, seal: RunSeal, run_id: str) -> None:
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


async def _rotate_command(session: Session, seal: RunSeal, run_id: str, id: str) -> None:
    def afresh(column: _Column, old: bytes | None) -> bytes | None:
        return old and seal.seal_command(id, column, seal.open_command(id, column, old))

    if row := await session.one(_SQL["read_command"], run_id=run_id, id=id):
        await session.fetch(
            _SQL["replace_command"],
            run_id=run_id,
            id=id,
            key_id=seal.key_id,
            arguments=afresh("arguments", row.arguments),
            answer=afresh("answer", row.answer),
        )
