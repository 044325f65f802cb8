"""Names that a graph gives, or that its templates do."""

import re

from engine_service.core.faults import Fault, quote
from engine_service.core.pacing import pace
from engine_service.core.values import Json, describe, read_name
from ripresa.v1.reason_pb2 import Reason

# What can stand for text. The JSON of a list, an object or null is never the name that was meant.
TEXT_KINDS = frozenset((str, int, float, bool))

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def check_identifier(text: str) -> None:
    if not _IDENTIFIER.fullmatch(text):
        raise Fault(
            Reason.REASON_FIELD_INVALID if text else Reason.REASON_FIELD_MISSING,
            f"{quote(text)} is not a name: use up to 64 letters, digits and `_`, "
            "not starting with a digit",
        )


def only_text(value: Json) -> Json:
    if type(value) not in TEXT_KINDS:
        raise Fault(Reason.REASON_FIELD_INVALID, f"it gave {describe(value)}, not text")
    return value


def read_names(value: Json) -> list[str]:
    names = []
    for each in value if type(value) is list else [value]:
        pace()
        names.append(read_name(only_text(each)))
    return names
