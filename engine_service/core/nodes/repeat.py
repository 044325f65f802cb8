from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.instructions import EnterLoop
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import LoopNode
from engine_service.core.values import Json
from ripresa.v1.graph_pb2 import RepeatNode
from ripresa.v1.reason_pb2 import Reason


class Repeat(LoopNode):
    def __init__(self, spec: RepeatNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self.when = fields.condition("when", spec.when, in_loop=True) if spec.when else None
        self.times = fields.count("times", spec.times, 2**31) if spec.HasField("times") else None
        if spec.until:
            self.until = fields.condition("until", spec.until, in_loop=True)
        if spec.every:
            self.every = fields.duration("every", spec.every, in_loop=True)
        if not (self.when or self.until) and self.times is None:
            fields.error("", Reason.REASON_FIELD_MISSING, "it needs `when`, `until` or `times`")
        if not (self.when or self.until):
            self.fixed_passes = self.times
        goes_on = not self.when or self.when.constant is True
        never_done = not self.until or self.until.constant is False
        self.is_endless = goes_on and never_done and self.times is None
        self.check_passes(spec.times, fields, "times")

    def visit(self, scope: Scope) -> EnterLoop:
        return EnterLoop([])

    def wants_pass(self, scope: Scope, passes: int, items: list[Json]) -> bool:
        if self.when and not self.when.holds(scope):
            return False
        if passes == self.times and self.until:
            message = f"`until` was still false after {passes} passes"
            raise Fault(Reason.REASON_REPEAT_EXHAUSTED, message)
        return passes != self.times

    def summary(self, passes: int, results: list[Json], failures: list[Json]) -> dict[str, Json]:
        return {"passes": passes}
