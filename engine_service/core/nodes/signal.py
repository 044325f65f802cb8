from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.instructions import Leave
from engine_service.core.needs import Listen, Reply, Silence, Verdict
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from ripresa.v1.graph_pb2 import SignalNode
from ripresa.v1.reason_pb2 import Reason


class Signal(Node):
    def __init__(self, spec: SignalNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._given = fields.required_text("name", spec.name)
        self._name = fields.as_name(self._given)
        self._deadline = fields.deadline(spec.deadline)

    def visit(self, scope: Scope) -> Listen:
        return Listen(self._name(scope), scope.now + self._deadline(scope))

    def visit_again(self, scope: Scope) -> Listen:
        # A stored run may wait under the JSON of a list, an object or null.
        return Listen(self._given.text(scope), scope.now + self._deadline(scope, is_stored=True))

    def conclude(self, answer: Reply | Verdict | Silence) -> Leave:
        if isinstance(answer, Silence):
            fault = Fault(Reason.REASON_SIGNAL_TIMEOUT, "no signal came before the deadline")
            return Leave("timeout", variant="signal_timeout", if_unwired=fault)
        return super().conclude(answer)
