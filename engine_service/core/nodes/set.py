from itertools import islice

from engine_service.core.expressions import Missing, Scope
from engine_service.core.instructions import Assign, Leave
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import ECHO_BYTES, Node
from engine_service.core.pacing import pace
from ripresa.text import clip
from ripresa.v1.graph_pb2 import SetNode

_MANY_VALUES = 16


class Set(Node):
    shown_bytes = ECHO_BYTES

    def __init__(self, spec: SetNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self.values = fields.values("values", spec.values)
        self._leave = Leave(facts={"names": clip(", ".join(islice(self.values, 100)), 200)})

    def visit(self, scope: Scope) -> Assign:
        values = {}
        for name, field in self.values.items():
            if len(self.values) > _MANY_VALUES:
                pace()
            if type(value := field.optional(scope)) is not Missing:
                values[name] = value
        return Assign(values, self._leave)
