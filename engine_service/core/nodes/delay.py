from collections.abc import Callable
from datetime import timedelta

from msgspec import UNSET

from engine_service.core.expressions import Scope
from engine_service.core.instructions import Pause
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from engine_service.core.times import ZERO, read_time
from ripresa.v1.graph_pb2 import DelayNode
from ripresa.v1.reason_pb2 import Reason


class Delay(Node):
    def __init__(self, spec: DelayNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._bounds = fields.bounds
        self._length: Callable[[Scope], timedelta]
        if spec.duration:
            self._length = fields.duration("duration", spec.duration)
        elif spec.until:
            field = fields.text("until", spec.until)
            if field.constant is UNSET:
                fields.wants(field, [str], "a time; for a length of time, use `duration`")
            until = fields.parsed(field, read_time)
            self._length = lambda scope: max(until(scope) - scope.now, ZERO)
        else:
            fields.error("duration", Reason.REASON_FIELD_MISSING, "it needs `duration` or `until`")

    def visit(self, scope: Scope) -> Pause:
        return Pause(scope.now + self._bounds.check_wait(self._length(scope)))
