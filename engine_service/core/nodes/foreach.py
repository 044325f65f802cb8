from engine_service.core import limits
from engine_service.core.expressions import Scope
from engine_service.core.instructions import EnterLoop
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import LoopNode
from engine_service.core.values import Json, describe
from ripresa.v1.graph_pb2 import ForeachNode
from ripresa.v1.reason_pb2 import Reason


class Foreach(LoopNode):
    def __init__(self, spec: ForeachNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        # As written, to tell whether another version has changed them.
        self.items_text, self.collect_text = spec.items, spec.collect
        self._items = fields.expression("items", spec.items)
        fields.wants(self._items, [list], "a list")
        if type(fixed := self._items.fixed()) is list:
            self.fixed_passes = len(fixed)
            self.check_passes(len(fixed), fields, "items")
        if spec.collect:
            self.collect = fields.expression("collect", spec.collect, in_loop=True)
        if spec.HasField("concurrency"):
            self.concurrency = fields.count("concurrency", spec.concurrency, limits.STRANDS)
        self.forks = self.concurrency > 1
        self.tolerate = fields.count("tolerate", spec.tolerate, limits.MOST_PASSES, least=0)
        self._expects_failures = spec.HasField("concurrency") or spec.HasField("tolerate")

    def visit(self, scope: Scope) -> EnterLoop:
        items = self._items.value(scope)
        if type(items) is not list:
            message = f"it gave {describe(items)}, not a list"
            raise self._items.fault(Reason.REASON_EXPRESSION_FAILED, message)
        return EnterLoop(items)

    def wants_pass(self, scope: Scope, passes: int, items: list[Json]) -> bool:
        return passes < len(items)

    def summary(self, passes: int, results: list[Json], failures: list[Json]) -> dict[str, Json]:
        summary: dict[str, Json] = {"passes": passes, "results": results}
        # A flow may hand on `steps.<id>` whole, so a plain loop adds this key only if it is read.
        if self._expects_failures or "failures" in self.read_fields:
            summary["failures"] = failures
        return summary
