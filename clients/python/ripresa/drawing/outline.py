"""What every drawing needs: the nodes in an order that reads well, and the wires."""

from typing import NamedTuple

from ripresa.v1.graph_pb2 import Graph

LOOPS = ("foreach", "repeat")


class Box(NamedTuple):
    id: str
    kind: str
    label: str
    # How many loops it stands in.
    depth: int
    # Each wire's port and target.
    wires: list[tuple[str, str]]


def outline(graph: Graph) -> list[Box]:
    """For a valid graph: each node after all that lead to it, and each body after its loop."""
    kinds = {node.id: node.WhichOneof("kind") or "" for node in graph.nodes}
    labels = {node.id: node.label for node in graph.nodes}
    wires: dict[str, list[tuple[str, str]]] = {id: [] for id in kinds}
    for wire in sorted(graph.wires, key=lambda wire: (wire.port != "body", wire.port == "error")):
        wires[wire.source].append((wire.port or "ok", wire.target))

    depths = {id: 0 for id, kind in kinds.items() if kind == "trigger"}
    finished, stack = [], [(id, list(wires[id])) for id in depths]
    while stack:
        id, left = stack[-1]
        if not left:
            finished.append(stack.pop()[0])
            continue
        port, target = left.pop()
        if target not in depths:
            depths[target] = depths[id] + (port == "body" and kinds[id] in LOOPS)
            stack.append((target, list(wires[target])))
    return [Box(id, kinds[id], labels[id], depths[id], wires[id]) for id in reversed(finished)]
