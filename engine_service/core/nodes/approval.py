from datetime import timedelta

from engine_service.core import limits
from engine_service.core.expressions import Scope
from engine_service.core.moves import Ask, Leave
from engine_service.core.needs import NodeFault, Question, Verdict
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from ripresa.v1.graph_pb2 import ApprovalNode, OnTimeout
from ripresa.v1.reason_pb2 import Reason

_ON_TIMEOUT = {OnTimeout.ON_TIMEOUT_APPROVE: "approved", OnTimeout.ON_TIMEOUT_SKIP: "skipped"}


class Approval(Node):
    ports = ("approved", "rejected")

    def __init__(self, spec: ApprovalNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        fields.require("title", spec.title)
        fields.choice("on_timeout", spec.on_timeout, OnTimeout.values())
        self._title = fields.text("title", spec.title)
        self._description = fields.text("description", spec.description)
        self._deadline = fields.duration(
            "deadline", spec.deadline or "7d", least=timedelta(milliseconds=1)
        )
        self._on_timeout = _ON_TIMEOUT.get(spec.on_timeout, "rejected")

    def visit(self, scope: Scope) -> Ask:
        title, description = self._title.text(scope), self._description.text(scope)
        size = len((title + description).encode())
        limits.check_size("the title and description", size, limits.PAYLOAD_BYTES)
        return Ask(
            Question(title, description, scope.now + self._deadline(scope), self._on_timeout)
        )


def follow(verdict: Verdict) -> Leave:
    """Where a settled approval leads."""
    members = ", ".join(decision["member"] for decision in verdict.decisions)
    message = f"{verdict.outcome} " + ("at the deadline" if verdict.timed_out else f"by {members}")
    output = {
        "outcome": verdict.outcome,
        "timed_out": verdict.timed_out,
        "decisions": verdict.decisions,
    }
    if verdict.outcome == "rejected":
        refusal = NodeFault(Reason.REASON_APPROVAL_REJECTED, message, output=output)
        return Leave("rejected", output, message, if_unwired=refusal)
    return Leave("approved" if verdict.outcome == "approved" else "", output, message)
