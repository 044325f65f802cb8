"""A run's state on its way to and from the store, sealed if it may hold a secret."""

from collections.abc import Sequence
from functools import cache

from engine_service.core.graph import Graph
from engine_service.core.walk import stored
from engine_service.core.walk.continuation import Continuation
from engine_service.core.walk.prefixes import Part
from engine_service.logs import log
from engine_service.store.sealing import RunSeal, is_sealed
from engine_service.store.vault import Vault


def snapshot(vault: Vault, run_id: str, state: Continuation, graph: Graph) -> stored.Snapshot:
    taken = stored.snapshot(state)
    if seal := seal_for(vault, run_id, state, graph):
        continuation, parts = seal.seal(taken.continuation), seal.seal_parts(taken.new_parts)
        return taken._replace(continuation=continuation, new_parts=parts)
    return taken


def seal_for(
    vault: Vault, run_id: str, state: Continuation, graph: Graph, *, is_secret: bool = False
) -> RunSeal | None:
    """For the state and what is made from it. `is_secret` is for what needs a seal regardless."""
    if not (is_secret or graph.keeps_secrets or state.stays_sealed):
        return None
    if not vault.has_key:
        _warn_once()
        return None
    return RunSeal(vault, run_id)


def load(
    vault: Vault, run_id: str, data: bytes, graph: Graph, parts: Sequence[Part], version: int = 0
) -> Continuation:
    """As `stored.load`."""
    plain, plain_parts = opened_with_parts(vault, run_id, data, parts)
    state = stored.load(plain, graph, plain_parts, version)
    state.stays_sealed = is_sealed(data)
    return state


def opened_with_parts(
    vault: Vault, run_id: str, data: bytes, parts: Sequence[Part]
) -> tuple[bytes, Sequence[Part]]:
    if not is_sealed(data):
        return data, parts
    seal = RunSeal(vault, run_id)
    return seal.open(data), seal.open_parts(parts)


@cache
def _warn_once() -> None:
    log.warning(
        "a run keeps what a sensitive node sent or got, and it is stored unencrypted;"
        " set RIPRESA_SECRET_KEYS to have it encrypted"
    )
