from engine_service.core.expressions import Scope
from engine_service.core.instructions import Leave
from engine_service.core.nodes.node import Node


class Join(Node):
    """Does nothing. What sets it apart is that its `arrivals_needed` counts all its wires."""

    def visit(self, scope: Scope) -> Leave:
        return Leave()
