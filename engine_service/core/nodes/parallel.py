from engine_service.core import limits
from engine_service.core.expressions import Scope
from engine_service.core.instructions import EnterLoop
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import LoopNode
from engine_service.core.values import Json
from ripresa.v1.graph_pb2 import ParallelNode
from ripresa.v1.reason_pb2 import Reason


class Parallel(LoopNode):
    """To the walk it is a loop that makes one pass for each branch, and all of them at once."""

    forks = True

    def __init__(self, spec: ParallelNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        self.tolerate = fields.count("tolerate", spec.tolerate, limits.STRANDS, least=0)
        if spec.HasField("need"):
            self.need = fields.count("need", spec.need, limits.STRANDS)
        if spec.HasField("need") and spec.HasField("tolerate"):
            message = (
                "keep one of the two: `need` goes on as soon as enough branches have succeeded, "
                "and `tolerate` waits for them all"
            )
            fields.error("need", Reason.REASON_FIELD_CONFLICT, message)

    @property
    def least_successes(self) -> int:
        """How many of its branches have succeeded, at the least, when it takes `done`."""
        return self.need or len(self.branches) - self.tolerate

    def visit(self, scope: Scope) -> EnterLoop:
        return EnterLoop([])

    def wants_pass(self, scope: Scope, passes: int, items: list[Json]) -> bool:
        return passes < len(self.branches)

    def summary(self, passes: int, results: list[Json], failures: list[Json]) -> dict[str, Json]:
        """Its `results` are the first nodes of the branches that succeeded, as they finished."""
        return {"finished": results, "failures": failures}
