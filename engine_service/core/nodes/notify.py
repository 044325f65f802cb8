from engine_service.core.expressions import Scope
from engine_service.core.needs import MailRequest
from engine_service.core.nodes.effect import EffectNode
from engine_service.core.nodes.fields import Fields
from engine_service.core.values import Json, as_text
from ripresa.text import clip
from ripresa.v1.graph_pb2 import NotifyNode

_LINE_CHARACTERS = 300


class Notify(EffectNode):
    def __init__(self, spec: NotifyNode, fields: Fields) -> None:
        super().__init__(spec, fields, timeout="60s", attempts=12)
        self._subject = fields.name("subject", spec.subject, _read_subject)
        self._body = fields.text("body", spec.body)
        self._to = fields.member_names("to", spec.to)

    def request(self, scope: Scope) -> MailRequest:
        return MailRequest(self._subject(scope), self._body.text(scope), self._to(scope))


def _read_subject(value: Json) -> str:
    # Whatever the data holds, the mail goes out: it may be the only word of a failure.
    return one_line(as_text(value))


def one_line(text: str) -> str:
    """Short enough for a header or a message, with each run of white space as one space."""
    words = text.replace("\0", " ").split(maxsplit=_LINE_CHARACTERS)
    return clip(" ".join(words), _LINE_CHARACTERS).encode(errors="replace").decode()
