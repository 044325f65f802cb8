from datetime import timedelta

from engine_service.core import limits
from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault, quote
from engine_service.core.needs import AgentRequest
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.fields import Fields
from engine_service.core.values import write_value
from ripresa.text import write_duration
from ripresa.v1.graph_pb2 import ActionNode
from ripresa.v1.reason_pb2 import Reason


class Action(EffectNode):
    # Only the engine knows whether its agent is dialled, and so has less time.
    _longest_timeout = None

    def __init__(self, spec: ActionNode, fields: Fields) -> None:
        super().__init__(spec, fields, timeout="60s")
        self.path = fields.path("")
        if spec.server.strip():
            self._server = fields.name("server", spec.server)
        else:
            message = "name the connection of the agent that is to carry this out"
            fields.error("server", Reason.REASON_ACTION_WITHOUT_SERVER, message)
        self._command = fields.name("command", spec.command)
        self._arguments = fields.object("arguments", spec.arguments)

    @property
    def fixed_timeout(self) -> timedelta | None:
        return self._timeout.fixed

    def request(self, scope: Scope) -> AgentRequest:
        arguments = write_value("the arguments", self._arguments.value(scope))
        return AgentRequest(self._server(scope), self._command(scope), arguments)


def too_long_to_dial(server: str) -> Fault:
    return Fault(
        Reason.REASON_VALUE_OUT_OF_RANGE,
        f"{quote(server)} is dialled, so `timeout` can be at most "
        f"{write_duration(limits.EFFECT_TIMEOUT)}. For longer, have its agents call in",
    )
