"""What every drawing needs: the nodes in an order that reads well, and the wires."""

from typing import NamedTuple

from engine_service.core.graph import compile_graph
from engine_service.core.nodes.node import LoopNode
from ripresa.v1 import graph_pb2


class Box(NamedTuple):
    id: str
    kind: str
    label: str
    # How many loops it stands in.
    depth: int
    # Each wire's port and target.
    wires: list[tuple[str, str]]


def outline(spec: graph_pb2.Graph) -> list[Box]:
    """Each node after all that lead to it, and each loop's body straight after its loop."""
    graph, labels = compile_graph(spec), {node.id: node.label for node in spec.nodes}
    wires = {
        id: [
            (port, target) for port in node.ports for target in reversed(node.targets.get(port, ()))
        ]
        for id, node in graph.nodes.items()
    }
    finished, seen = [], {graph.trigger.id}
    stack = [(graph.trigger.id, list(wires[graph.trigger.id]))]
    while stack:
        id, left = stack[-1]
        if not left:
            finished.append(stack.pop()[0])
        elif (target := left.pop()[1]) not in seen:
            seen.add(target)
            stack.append((target, list(wires[target])))

    boxes, open_loops = [], list[LoopNode]()
    for id in reversed(finished):
        open_loops = [loop for loop in open_loops if id in loop.body]
        node = graph.nodes[id]
        boxes.append(Box(id, node.kind, labels[id], len(open_loops), wires[id]))
        if isinstance(node, LoopNode):
            open_loops.append(node)
    return boxes
