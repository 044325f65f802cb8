from engine_service.core.expressions import Scope
from engine_service.core.instructions import Leave
from engine_service.core.nodes.field import Field
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from engine_service.core.pacing import pace
from ripresa.v1.graph_pb2 import SwitchNode
from ripresa.v1.reason_pb2 import Reason


class Switch(Node):
    def __init__(self, spec: SwitchNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._cases: list[tuple[Field, str]] = []
        # As keys, since there may be very many to look through.
        ports: dict[str, None] = {}
        # The first case with each `when`.
        first: dict[str, int] = {}
        for index, case in enumerate(spec.cases):
            fields.require(f"cases[{index}].port", case.port)
            name = f"cases[{index}].when"
            self._cases.append((fields.condition(name, case.when), case.port))
            ports[case.port] = None
            if case.when and (earlier := first.get("true", first.get(case.when))) is not None:
                message = f"it is never taken: whenever it holds, so does `cases[{earlier}]`"
                fields.warning(name, Reason.REASON_NEVER_APPLIES, message)
            first.setdefault(case.when, index)
        if not spec.cases:
            fields.error("cases", Reason.REASON_FIELD_MISSING, "a switch needs at least one case")
        self.ports = ports | dict.fromkeys(self.declared.ports)

    def visit(self, scope: Scope) -> Leave:
        for when, port in self._cases:
            pace()
            if when.holds(scope):
                return Leave(port)
        return Leave("default", variant="switch_default")
