from engine_service.core.expressions import Scope
from engine_service.core.moves import EnterLoop
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import LoopNode
from engine_service.core.values import Json, describe
from ripresa.v1.graph_pb2 import ForeachNode
from ripresa.v1.reason_pb2 import Reason


class Foreach(LoopNode):
    def __init__(self, spec: ForeachNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self._items = fields.expression("items", spec.items)
        fields.wants(self._items, [list], "a list")
        if type(fixed := self._items.fixed()) is list:
            self.fixed_passes = len(fixed)
            self.check_passes(len(fixed), fields, "items")
        if spec.collect:
            self.collect = fields.expression("collect", spec.collect, in_loop=True)

    def visit(self, scope: Scope) -> EnterLoop:
        items = self._items.value(scope)
        if type(items) is not list:
            message = f"it gave {describe(items)}, not a list"
            raise self._items.fault(Reason.REASON_EXPRESSION_FAILED, message)
        return EnterLoop(items)

    def wants_pass(self, scope: Scope, passes: int, items: list[Json]) -> bool:
        return passes < len(items)

    def summary(self, passes: int, results: list[Json]) -> dict[str, Json]:
        return {"passes": passes, "results": results}
