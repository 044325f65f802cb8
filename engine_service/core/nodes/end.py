from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.instructions import Finish
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from ripresa.v1.graph_pb2 import EndNode
from ripresa.v1.reason_pb2 import Reason


class End(Node):
    def __init__(self, spec: EndNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._output = fields.value("output", spec.output) if spec.HasField("output") else None
        self._fail = fields.text("fail", spec.fail) if spec.HasField("fail") else None

    def visit(self, scope: Scope) -> Finish:
        if self._fail:
            raise Fault(Reason.REASON_ENDED_WITH_FAILURE, self._fail.text(scope))
        return Finish(self._output.value(scope)) if self._output else Finish()
