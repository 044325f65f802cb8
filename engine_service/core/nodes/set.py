from engine_service.core.expressions import Scope
from engine_service.core.moves import Assign
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from ripresa.v1.graph_pb2 import SetNode


class Set(Node):
    def __init__(self, spec: SetNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._values = fields.values("values", spec.values)

    def visit(self, scope: Scope) -> Assign:
        return Assign({name: field.value(scope) for name, field in self._values.items()})
