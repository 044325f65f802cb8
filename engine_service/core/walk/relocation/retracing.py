"""Walks one body of the new version along the way that a run has taken through the old."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from engine_service.core.expressions import Scope
from engine_service.core.graph import Graph
from engine_service.core.nodes.condition import Condition
from engine_service.core.nodes.node import Node
from engine_service.core.nodes.switch import Switch
from engine_service.core.pacing import pace
from engine_service.core.steps import Passes
from engine_service.core.walk.continuation import Strand, Visit
from engine_service.core.walk.relocation.layout import reach, successors, ways_on


@dataclass(slots=True)
class Level:
    """What one strand has walked of one body, or of the graph outside all bodies."""

    strand: Strand
    passes: Passes
    scope: Scope
    # The new version's nodes at which it begins, and its part of the old stack.
    entry: list[str]
    old_stack: list[str]
    # The visit that is open in it: a loop's, or one that waits or has failed.
    open: Visit | None


@dataclass(slots=True)
class Trail:
    """The first three are as in a `Strand`."""

    stack: list[str]
    visited: set[str] = field(default_factory=set)
    arrivals: dict[str, int] = field(default_factory=dict)
    # The nodes among `visited` that the run has never been to.
    skipped: set[str] = field(default_factory=set)
    # Those, and every other that a run of the new version might have been to by now.
    behind: set[str] = field(default_factory=set)


def retrace(graph: Graph, entry: list[str], ports: Mapping[str, str], goal: str) -> Trail:
    """Up to and including the arrival at `goal`, or to the body's end if it never comes.

    `ports` has the port that the run took at each node that it has been through.
    """
    trail, on_the_way = Trail(list(entry)), None
    while trail.stack:
        pace()
        node = graph.nodes[trail.stack.pop()]
        if node.id in trail.visited:
            continue
        if node.arrivals_needed > 1:
            trail.arrivals[node.id] = trail.arrivals.get(node.id, 0) + 1
            if trail.arrivals[node.id] < node.arrivals_needed:
                continue
        trail.visited.add(node.id)
        if node.id == goal:
            break
        if node.id in ports:
            trail.stack += node.targets.get(ports[node.id], ())
        else:
            trail.skipped.add(node.id)
            on_the_way = on_the_way or _leading_to(graph, entry, [goal, *ports])
            trail.stack += _past(graph, node, on_the_way, trail, goal)
    return trail


def passed_over(graph: Graph, trail: Trail) -> set[str]:
    """The nodes that were skipped, and those that they might have led to had none failed."""

    def unless_it_fails(node: Node) -> Iterable[str]:
        ways = ways_on(node)
        return (id for port in ways if port != "error" or not node.catches for id in ways[port])

    return reach(graph, trail.skipped, trail.visited - trail.skipped, unless_it_fails)


def _past(graph: Graph, node: Node, on_the_way: set[str], trail: Trail, goal: str) -> list[str]:
    """Where to go from a node that the run has never been to."""
    ways = [node.targets.get(port, []) for port in node.ports if port != node.declared.body_port]
    leading_on = [
        targets
        for targets in ways
        if any(id in on_the_way and id not in trail.visited for id in targets)
    ]
    if len(leading_on) > 1:
        leading_on.sort(key=lambda targets: goal not in reach(graph, targets))
    if leading_on:
        return leading_on[0]
    if not ways or isinstance(node, Condition | Switch):
        return []
    # A join stands for work that has been done, so it gets no wire from work that has not.
    return [id for id in ways[0] if graph.nodes[id].arrivals_needed == 1]


def _leading_to(graph: Graph, entry: list[str], ends: list[str]) -> set[str]:
    sources = defaultdict[str, list[str]](list)
    for id in reach(graph, entry):
        for target in successors(graph.nodes[id]):
            sources[target].append(id)
    found = set[str]()
    while ends:
        pace()
        if (id := ends.pop()) not in found:
            found.add(id)
            ends += sources[id]
    return found
