"""Looking things up in a value, and the two rules that apply inside an HTTP reply."""

from collections.abc import Iterable

from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.values import Json, as_key
from ripresa.v1.reason_pb2 import Reason

BODY_KEYS = ("body", "body_base64")
_BODY_ERRORS = {
    "payload_invalid": Reason.REASON_PAYLOAD_INVALID,
    "payload_too_large": Reason.REASON_PAYLOAD_TOO_LARGE,
}


class UnreadableBody(Fault):
    """A reply has a body that cannot be had. Taking it as missing would hide that."""


def follow(value: Json, keys: Iterable[Json], absent: Json) -> Json:
    """The value at the end of a path of keys and indexes, or else `absent`."""
    parent = None
    for key in keys:
        found = absent
        if type(value) is dict:
            if type(key) is str:
                found = value.get(key, absent)
                if found is absent:
                    found = _in_a_reply(parent, value, key, absent)
            elif type(key) is int:
                found = value.get(str(key), absent)
            elif key is None or type(key) in (float, bool):
                found = value.get(as_key(key), absent)
        elif type(value) in (list, str) and type(key) is int and -len(value) <= key < len(value):
            found = value[key]
        if found is absent:
            return absent
        parent, value = value, found
    return value


def _in_a_reply(parent: Json, container: dict[str, Json], key: str, absent: Json) -> Json:
    """For a key that is not there. A reply is known by its shape, so a copy of one counts too."""
    if key in BODY_KEYS and _is_reply(container):
        match container.get("body_error"):
            case {"reason": str(reason), "message": str(message)} if reason in _BODY_ERRORS:
                raise UnreadableBody(_BODY_ERRORS[reason], message)
    if _is_reply(parent) and parent["headers"] is container:
        return container.get(header_name(parent, key), absent)
    return absent


def header_name(reply: Json, name: Json) -> Json:
    """As the reply stores it. It stays as it is for a value that is no reply."""
    is_name = type(name) is str and len(name) <= limits.NAME_CHARACTERS
    has_headers = _is_reply(reply) and type(reply["headers"]) is dict
    return name.lower() if is_name and has_headers and name not in reply["headers"] else name


def _is_reply(value: Json) -> bool:
    return type(value) is dict and "status" in value and "headers" in value
