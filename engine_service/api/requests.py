"""Checks on the fields of requests."""

import re
from collections.abc import Callable

from engine_service.core.faults import Fault
from engine_service.core.graph.build import FLOW_NAME
from engine_service.runtime.graphs import no_flow
from ripresa.v1.reason_pb2 import Reason

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def missing(field: str) -> Fault:
    return Fault(Reason.REASON_FIELD_MISSING, f"`{field}` is required")


def identifier(field: str, value: str, not_found: Callable[[str], Fault]) -> str:
    if not value:
        raise missing(field)
    if not UUID.fullmatch(value := value.lower()):
        raise not_found(value)
    return value


def flow_name(field: str, value: str) -> str:
    if not value:
        raise missing(field)
    if not FLOW_NAME.fullmatch(value):
        raise no_flow(value)
    return value


def in_range(what: str, value: int, most: int) -> int:
    if not 0 <= value <= most:
        message = f"{what} is {value:,}, which is not between 0 and {most:,}"
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)
    return value


def short_text(field: str, value: str) -> str:
    """For text that PostgreSQL indexes or compares."""
    in_range(f"the length of {field}", len(value), 256)
    if "\0" in value:
        raise Fault(Reason.REASON_FIELD_INVALID, f"{field} cannot hold NUL")
    return value
