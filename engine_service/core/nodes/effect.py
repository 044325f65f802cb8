"""What the nodes that act on the world have in common."""

from abc import abstractmethod
from datetime import timedelta

from engine_service.core import limits
from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.instructions import Send
from engine_service.core.needs import NodeFault, Request
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import Node
from ripresa.v1.graph_pb2 import ActionNode, HttpNode, NotifyNode
from ripresa.v1.reason_pb2 import Reason

# With the usual back-off, about half an hour. An undo that gives up stops all the older ones.
_UNDO_ATTEMPTS = 12


class EffectNode(Node):
    at_most_once = False
    # `None` if it may be as long as a delay.
    _longest_timeout: timedelta | None = limits.EFFECT_TIMEOUT

    def __init__(
        self,
        spec: HttpNode | ActionNode | NotifyNode,
        fields: Fields,
        *,
        timeout: str,
        attempts: int = 1,
    ) -> None:
        super().__init__(spec, fields)
        if not isinstance(spec, NotifyNode):
            timeout, self.at_most_once = spec.timeout or timeout, spec.at_most_once
            if spec.sensitive:
                self.sensitive, self.shown_bytes = True, 0
        self._timeout = fields.duration(
            "timeout", timeout, least=timedelta(milliseconds=1), most=self._longest_timeout
        )
        if fields.is_undo:
            attempts = _UNDO_ATTEMPTS
        self._attempts = max(attempts, 3) if spec.HasField("retry") else attempts
        if spec.retry.HasField("attempts"):
            most = limits.EFFECT_ATTEMPTS
            self._attempts = fields.count("retry.attempts", spec.retry.attempts, most)
        self._backoff = fields.duration("retry.backoff", spec.retry.backoff or "1s")
        longest = spec.retry.max_backoff
        self._max_backoff = fields.duration("retry.max_backoff", longest) if longest else None

    @abstractmethod
    def request(self, scope: Scope) -> Request: ...

    def visit(self, scope: Scope) -> Send:
        timeout, backoff = self._timeout(scope), self._backoff(scope)
        longest = self._max_backoff(scope) if self._max_backoff else None
        return Send(
            self.request(scope), timeout, self._attempts, backoff, self.at_most_once, longest
        )

    def discreet(self, fault: Fault) -> Fault:
        if not self.sensitive or fault.reason == Reason.REASON_VALUE_MISSING:
            return fault
        output = fault.output if isinstance(fault, NodeFault) else None
        return NodeFault(
            fault.reason, "the details are hidden: the node is sensitive", output=output
        )
