from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
from engine_service.core.needs import MailRequest
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.fields import Fields
from engine_service.core.values import Json, read_name
from ripresa.v1.graph_pb2 import NotifyNode
from ripresa.v1.reason_pb2 import Reason


class Notify(EffectNode):
    def __init__(self, spec: NotifyNode, fields: Fields) -> None:
        super().__init__(spec, fields, timeout="60s", attempts=12)
        self._subject = fields.name("subject", spec.subject, _read_subject)
        self._body = fields.text("body", spec.body)
        self._to = fields.member_names("to", spec.to)

    def request(self, scope: Scope) -> MailRequest:
        return MailRequest(self._subject(scope), self._body.text(scope), self._to(scope))


def _read_subject(value: Json) -> str:
    subject = read_name(value)
    if subject.splitlines() != [subject]:
        raise Fault(Reason.REASON_FIELD_INVALID, "a subject cannot hold a line break")
    return subject
