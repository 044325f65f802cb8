"""Warns of a node that counts on a branch which may have lost a race, or failed."""

from collections.abc import Iterator, Mapping
from functools import cache

from engine_service.core.findings import Findings
from engine_service.core.graph.sight import Nodes, Sight
from engine_service.core.graph.wiring import Body, Wiring
from engine_service.core.nodes.fields import Read
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from ripresa.text import clip
from ripresa.v1.reason_pb2 import Reason

_CHOOSERS = ("condition", "switch")


def check_losers(
    reads: dict[str, list[Read]],
    setters: Mapping[str, Nodes],
    wiring: Wiring,
    sight: Sight,
    findings: Findings,
) -> None:
    """Silent where a choice lies in between, or the expression can do without the value."""
    # The `parallel`s whose `done`, and whose `error`, lead to a node with no choice on the way.
    after_done: dict[str, Nodes] = {}
    after_error: dict[str, Nodes] = {}
    sole_sources = cache(lambda writers: list(_sole_sources(writers, wiring, sight)))
    for id in wiring.order:
        done = error = 0
        for wire in paced(wiring.incoming[id]):
            source = wiring.nodes[wire.source]
            if source.kind not in _CHOOSERS:
                done |= after_done[source.id]
                error |= after_error[source.id]
            if isinstance(source, Parallel) and wire.port == "done":
                done |= sight.bit[source.id]
            elif isinstance(source, Parallel) and wire.port == "error":
                error |= sight.bit[source.id]
        after_done[id], after_error[id] = done, error
        for read in paced(reads[id]) if done | error else ():
            name, key = read.reference[:2]
            writers = {"vars": setters, "steps": sight.bit}.get(name, {}).get(key or "", 0)
            if not (read.is_unguarded and writers):
                continue
            for parallel, branches in sole_sources(writers):
                may_all_lose = len(parallel.branches) - len(branches) >= parallel.least_successes
                if sight.bit[parallel.id] & (error | done if may_all_lose else error):
                    what = f"{name}.{clip(str(key))}"
                    message = (
                        f"`{what}` is missing unless {branches[0]} succeeds. Add "
                        f"`| default(…)`, or first ask in a `condition` whether "
                        f"`'{branches[0].first}' in steps.{parallel.id}.finished`"
                    )
                    findings.warning(Reason.REASON_VALUE_MISSING, id, read.field, message)
                    break


def _sole_sources(
    writers: Nodes, wiring: Wiring, sight: Sight
) -> Iterator[tuple[Parallel, list[Body]]]:
    """Each `parallel` that holds all these nodes, with those of its branches that hold any."""
    for body in wiring.places[next(sight.ids(writers))]:
        owner = wiring.nodes[body.owner]
        if isinstance(owner, Parallel) and not writers & ~sight.under[owner.id]:
            branches, left = [], writers
            while left:
                pace()
                place = wiring.places[next(sight.ids(left))]
                branches.append(next(each for each in place if each.owner == owner.id))
                left &= ~sight.in_body[branches[-1]]
            yield owner, branches
