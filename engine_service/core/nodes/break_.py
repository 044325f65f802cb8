from engine_service.core.expressions import Scope
from engine_service.core.instructions import BreakLoop
from engine_service.core.nodes.node import Node


class Break(Node):
    def visit(self, scope: Scope) -> BreakLoop:
        return BreakLoop()
