"""What may be stored of where a graph's nodes are drawn."""

from engine_service.core.faults import Fault, quote
from ripresa.v1.graph_pb2 import Graph, Layout, Position
from ripresa.v1.reason_pb2 import Reason

_FARTHEST = 10_000_000


def checked_layout(given: Layout, spec: Graph) -> Layout:
    """Only the positions of the graph's own nodes, which bounds its size."""
    layout = Layout()
    for node in spec.nodes:
        if node.id in given.positions:
            x, y = given.positions[node.id].x, given.positions[node.id].y
            if not (abs(x) <= _FARTHEST and abs(y) <= _FARTHEST):
                message = f"layout: the position of {quote(node.id)} is not within {_FARTHEST:,}"
                raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)
            layout.positions[node.id].CopyFrom(Position(x=x, y=y))
    return layout
