"""Where a graph's nodes stand, and what leads to what."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from graphlib import TopologicalSorter
from itertools import chain

from engine_service.core.graph import Graph
from engine_service.core.nodes.node import LoopNode, Node
from engine_service.core.paced import paced
from engine_service.core.pacing import pace
from engine_service.core.steps import Passes


def ways_on(node: Node) -> dict[str, list[str]]:
    """The targets of each port but the one that opens a body."""
    body_port = node.declared.body_port
    return {port: targets for port, targets in node.targets.items() if port != body_port}


def successors(node: Node) -> Iterator[str]:
    for targets in ways_on(node).values():
        yield from targets


def body_of(node: Node | None) -> frozenset[str]:
    return node.body if isinstance(node, LoopNode) else frozenset()


def reach(
    graph: Graph,
    starts: Iterable[str],
    passed: Container[str] = (),
    follow: Callable[[Node], Iterable[str]] = successors,
) -> set[str]:
    """These nodes and all that they lead to, with their bodies. It stops at those in `passed`."""
    found, stack = set[str](), list(starts)
    while stack:
        pace()
        if (id := stack.pop()) not in found and id not in passed:
            found.add(id)
            stack += follow(node := graph.nodes[id])
            if isinstance(node, LoopNode):
                found |= node.body
    return found


def ranks(graph: Graph) -> dict[str, int]:
    """Numbers the nodes so that every wire leads to a higher number."""
    sorter = TopologicalSorter[str]()
    for node in paced(graph.nodes.values()):
        sorter.add(node.id, *chain.from_iterable(node.targets.values()))
    return {id: -index for index, id in enumerate(sorter.static_order())}


def starved_joins(
    graph: Graph, stack: list[str], arrivals: dict[str, int], ahead: set[str]
) -> set[str]:
    """The joins that the walk has come to or will, and that lack a wire whatever is decided."""
    count = Counter(stack) + Counter(arrivals)
    for id in ahead:
        pace()
        for targets in graph.nodes[id].targets.values():
            count.update(targets)
    return {id for id, wires in count.items() if wires < graph.nodes[id].arrivals_needed}


def stands_in(graph: Graph, id: str, passes: Passes) -> bool:
    """Whether a node has just these loops and branches around it."""
    for owner_id, index in reversed(passes):
        if graph.nodes[id].loop != owner_id:
            return False
        owner = graph.nodes[owner_id]
        assert isinstance(owner, LoopNode)
        if owner.branches and id not in reach(graph, owner.branches[index : index + 1]):
            return False
        id = owner_id
    return not graph.nodes[id].loop
