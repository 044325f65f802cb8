from collections.abc import Callable
from contextlib import suppress

from msgspec import UNSET

from engine_service.core.addresses import check_count, read_addresses
from engine_service.core.expressions import Scope
from engine_service.core.faults import Fault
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
        # Whoever names only outside addresses does not mean the whole organisation too.
        self._is_for_members = bool(spec.to or not spec.emails)
        # The outside addresses that it gives outright, each with its field.
        self.fixed_emails: dict[str, str] = {}
        self._emails = [
            self._read_emails(fields, f"emails[{index}]", source)
            for index, source in enumerate(spec.emails)
        ]
        with fields.checking("emails"):
            check_count(max(len(spec.emails), len(self.fixed_emails)))

    def request(self, scope: Scope) -> MailRequest:
        # Whatever the data holds, the mail goes out: it may be the only word of a failure.
        subject = one_line(self._subject.text(scope))
        to = self._to(scope) if self._is_for_members else []
        return MailRequest(subject, self._body.text(scope), to, self._outside(scope))

    def _read_emails(self, fields: Fields, name: str, source: str) -> Callable[[Scope], list[str]]:
        field = fields.text(name, source)
        if field.constant is UNSET:
            fields.wants(field, (str, list), "an address or a list of addresses")
        else:
            with suppress(Fault):  # `parsed` reports it.
                self.fixed_emails |= dict.fromkeys(read_addresses(field.constant), field.name)
        return fields.parsed(field, read_addresses)

    def _outside(self, scope: Scope) -> list[str]:
        """An address that is given twice, in any case of letters, is mailed once."""
        found: dict[str, str] = {}
        for read in self._emails:
            for address in read(scope):
                found.setdefault(address.lower(), address)
            check_count(len(found))
        return list(found.values())


def one_line(text: str) -> str:
    """Short enough for a header or a message, with each run of white space as one space."""
    words = text.replace("\0", " ").split(maxsplit=_LINE_CHARACTERS)
    return clip(" ".join(words), _LINE_CHARACTERS).encode(errors="replace").decode()
