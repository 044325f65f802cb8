from engine_service.core.expressions import Scope
from engine_service.core.instructions import Leave
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from ripresa.v1.graph_pb2 import ConditionNode

_THEN = Leave("then")
_ELSE = Leave("else", variant="condition_else")


class Condition(Node):
    def __init__(self, spec: ConditionNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._when = fields.condition("when", spec.when)

    def visit(self, scope: Scope) -> Leave:
        return _THEN if self._when.holds(scope) else _ELSE
