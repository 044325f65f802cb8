from engine_service.core.expressions import Scope
from engine_service.core.needs import AgentRequest
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.fields import Fields
from engine_service.core.values import write_value
from ripresa.v1.graph_pb2 import ActionNode
from ripresa.v1.reason_pb2 import Reason


class Action(EffectNode):
    # Only the engine knows whether its agent is dialled, and so has less time.
    _longest_timeout = None

    def __init__(self, spec: ActionNode, fields: Fields) -> None:
        super().__init__(spec, fields, timeout="60s")
        if spec.server.strip():
            self._server = fields.name("server", spec.server)
        else:
            message = "name the connection of the agent that is to carry this out"
            fields.error("server", Reason.REASON_ACTION_WITHOUT_SERVER, message)
        self._command = fields.name("command", spec.command)
        self._arguments = fields.object("arguments", spec.arguments)

    def request(self, scope: Scope) -> AgentRequest:
        arguments = write_value("the arguments", self._arguments.value(scope))
        return AgentRequest(self._server(scope), self._command(scope), arguments)
