from engine_service.core.expressions import Scope
from engine_service.core.instructions import Leave
from engine_service.core.nodes.fields import Fields
from engine_service.core.nodes.node import ECHO_BYTES, Node
from ripresa.v1.graph_pb2 import LogLevel, LogNode


class Log(Node):
    shown_bytes = ECHO_BYTES

    def __init__(self, spec: LogNode, fields: Fields) -> None:
        super().__init__(spec, fields)
        fields.require("message", spec.message)
        fields.choice("level", spec.level, LogLevel.values())
        self._message = fields.text("message", spec.message)
        self._level = spec.level or LogLevel.LOG_LEVEL_INFO

    def visit(self, scope: Scope) -> Leave:
        said = {"message": self._message.text(scope)}
        return Leave(output=said, facts=said, level=self._level)
