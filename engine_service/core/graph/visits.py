"""Counts the visits that loops are sure to make, so that one which cannot end well fails early.

Every count here is a lower bound for a run that succeeds. In doubt it is 0.
"""

from collections import Counter

from engine_service.core.graph.wiring import Wiring
from engine_service.core.nodes.break_ import Break
from engine_service.core.nodes.end import End
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.nodes.parallel import Parallel
from engine_service.core.paced import paced
from engine_service.core.pacing import pace


def count_visits(wiring: Wiring) -> dict[str, int]:
    """Fills in each loop's `least_visits`. Gives the least visits of all its passes together."""
    loops = [node for id in paced(wiring.order) if isinstance(node := wiring.nodes[id], LoopNode)]
    may_end_early = _may_end_early(loops, wiring)
    totals: dict[str, int] = {}
    # Inner loops first, as their totals count towards the passes around them.
    for loop in paced(reversed(loops)):
        if loop.id in may_end_early:
            totals[loop.id] = 0
            continue
        is_parallel = isinstance(loop, Parallel)
        firsts = loop.targets.get(loop.body_port, [])
        passes = [[first] for first in firsts] if is_parallel else [firsts]
        counts = [_sure_visits(each, wiring, totals) for each in passes]
        if loop.tolerate:
            counts = [min(count, 1) for count in counts]  # A pass may fail at its first node.
        loop.least_visits = min(counts)
        totals[loop.id] = sum(counts) * (1 if is_parallel else loop.fixed_passes or 0)
    return totals


def left_early(wiring: Wiring) -> set[str]:
    """The loops and `parallel`s that a `break` or an `end` inside them can leave."""
    left = set()
    for id, place in paced(wiring.places.items()):
        for body in reversed(place) if isinstance(wiring.nodes[id], Break | End) else ():
            left.add(body.owner)
            if not body.first:
                break
    return left


def _may_end_early(loops: list[LoopNode], wiring: Wiring) -> set[str]:
    """The loops that can be over before their last pass, in a run that still succeeds."""
    left = left_early(wiring)
    early: set[str] = set()
    # Those that can also cut short a loop inside them, by a failure or by stopping its strand.
    cutting: set[str] = set()
    for loop in paced(loops):
        is_cut = loop.loop in cutting or loop.catches or bool(loop.need)
        if is_cut or loop.id in left:
            early.add(loop.id)
        if is_cut or loop.tolerate or (loop.forks and loop.id in left):
            cutting.add(loop.id)
    return early


def _sure_visits(firsts: list[str], wiring: Wiring, totals: dict[str, int]) -> int:
    arrivals, stack, visits = Counter[str](), list(firsts), 0
    while stack:
        pace()
        node = wiring.nodes[stack.pop()]
        arrivals[node.id] += 1
        if arrivals[node.id] == node.arrivals_needed:
            visits += 1 + totals.get(node.id, 0)
            stack += _sure_targets(node)
    return visits


def _sure_targets(node: Node) -> list[str]:
    """Where a node leads if it has one way on. Its other ports, having no wire, fail the run."""
    usual, ways = "ok", set(node.targets)
    if isinstance(node, LoopNode):
        usual, ways = "done", ways - {node.body_port}
    return node.targets[usual] if ways == {usual} and usual in node.declared.ports else []
