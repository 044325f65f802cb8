"""A delivery's body as a payload."""

import urllib.parse

from engine_service.core.faults import Fault
from engine_service.core.media import ContentType
from engine_service.core.paced import paced
from engine_service.core.values import Json, read_payload, write_payload
from ripresa.v1.reason_pb2 import Reason

_FORM = "application/x-www-form-urlencoded"
_MOST_FIELDS = 2_000


def read_body(body: bytes, content_type: str, may_wrap_json: bool) -> tuple[Json, bytes]:
    """The payload, and its JSON. `may_wrap_json` is for senders who put JSON in a form's field."""
    # `curl -d` calls whatever it sends a form, and no form begins as JSON does.
    if ContentType.read(content_type).kind != _FORM or body.lstrip()[:1] in b"{[":
        return _read_json(body)
    fields = _read_form(body)
    if may_wrap_json and fields.keys() == {"payload"} and type(fields["payload"]) is str:
        return _read_json(fields["payload"].encode())
    return fields, write_payload("the form", fields)


def _read_json(text: bytes) -> tuple[Json, bytes]:
    text = text or b"{}"
    return read_payload("the body", text), text


def _read_form(body: bytes) -> dict[str, Json]:
    """A name that is repeated has a list."""
    try:
        fields = urllib.parse.parse_qs(
            body.decode(), keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS
        )
    except UnicodeError:
        raise Fault(Reason.REASON_PAYLOAD_INVALID, "the form is not in UTF-8") from None
    except ValueError:
        message = f"the form has more than {_MOST_FIELDS:,} fields"
        raise Fault(Reason.REASON_PAYLOAD_TOO_LARGE, message) from None
    return {name: each if len(each) > 1 else each[0] for name, each in paced(fields.items())}
