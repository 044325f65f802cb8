from engine_service.core.expressions import Scope
from engine_service.core.needs import MailRequest
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.fields import Fields
from ripresa.text import clip
from ripresa.v1.graph_pb2 import NotifyNode

_LINE_CHARACTERS = 300


class Notify(EffectNode):
    def __init__(self, spec: NotifyNode, fields: Fields) -> None:
        super().__init__(spec, fields, timeout="60s", attempts=12)
        self._subject = fields.required_text("subject", spec.subject)
        self._body = fields.text("body", spec.body)
        self._to = fields.member_names("to", spec.to)

    def request(self, scope: Scope) -> MailRequest:
        # Whatever the data holds, the mail goes out: it may be the only word of a failure.
        subject = one_line(self._subject.text(scope))
        return MailRequest(subject, self._body.text(scope), self._to(scope))


def one_line(text: str) -> str:
    """Short enough for a header or a message, with each run of white space as one space."""
    words = text.replace("\0", " ").split(maxsplit=_LINE_CHARACTERS)
    return clip(" ".join(words), _LINE_CHARACTERS).encode(errors="replace").decode()
