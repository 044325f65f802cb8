from engine_service.core.expressions import Scope
from engine_service.core.moves import Leave
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from engine_service.core.values import Json
from ripresa.v1.graph_pb2 import TriggerNode
from ripresa.v1.reason_pb2 import Reason


class Trigger(Node):
    def __init__(self, spec: TriggerNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._schema = fields.schema("input_schema", spec.input_schema)

    def check_input(self, value: Json) -> None:
        """Comes before the walk, so that input which does not fit starts no run."""
        if self._schema:
            self._schema.check("input", value, Reason.REASON_INPUT_INVALID)

    def visit(self, scope: Scope) -> Leave:
        return Leave()
