from engine_service.core.expressions import Scope
from engine_service.core.moves import Leave
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from ripresa.v1.graph_pb2 import ConditionNode


class Condition(Node):
    ports = ("then", "else")

    def __init__(self, spec: ConditionNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._when = fields.expression("when", spec.when)

    def visit(self, scope: Scope) -> Leave:
        return Leave("then" if self._when.holds(scope) else "else")
