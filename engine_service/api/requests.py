"""Checks on the fields of requests."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Protocol, TypeVar

from google.protobuf.message import Message
from google.protobuf.struct_pb2 import Struct

from engine_service.capacity.memory import SMALL_BYTES
from engine_service.capacity.slices import compute
from engine_service.core import limits
from engine_service.core.faults import Fault, quote
from engine_service.core.values import (
    FLOW_NAME,
    Json,
    from_struct,
    paced_encode,
    read_name,
    read_payload,
)
from engine_service.store import ids
from engine_service.store.flows import no_flow
from ripresa.v1.reason_pb2 import Reason

T = TypeVar("T")

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NAME = re.compile(r"\w[\w.@+-]{0,127}", re.ASCII)
NUMBER = re.compile(r"[0-9]{1,18}")

_MOST_LABELS = 32
_PAGE_BYTES = 2 * limits.MIB


def missing(field: str) -> Fault:
    return Fault(Reason.REASON_FIELD_MISSING, f"`{field}` is required")


def invalid(message: str) -> Fault:
    return Fault(Reason.REASON_FIELD_INVALID, message)


def existing(
    field: str, value: str, form: re.Pattern[str], not_found: Callable[[str], Fault]
) -> str:
    """Checks the name of something to look up. A malformed name is reported as not found."""
    if not value:
        raise missing(field)
    if not form.fullmatch(value):
        raise not_found(value)
    return value


def identifier(field: str, value: str, not_found: Callable[[str], Fault]) -> str:
    return existing(field, value.lower(), UUID, not_found)


def flow_name(field: str, value: str) -> str:
    return existing(field, value, FLOW_NAME, no_flow)


def new_name(field: str, value: str) -> str:
    rule = "use up to 128 ASCII letters, digits and _ - . @ +"
    return existing(
        field, value, NAME, lambda _: invalid(f"{field} cannot be {quote(value)}: {rule}")
    )


def in_range(what: str, value: int, most: int) -> int:
    if not 0 <= value <= most:
        message = f"{what} is {value:,}, which is not between 0 and {most:,}"
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, message)
    return value


def short_text(field: str, value: str, *, required: bool = False) -> str:
    if required and not value:
        raise missing(field)
    try:
        return value and read_name(value)
    except Fault as fault:
        raise fault.within(field) from None


def request_id(value: str) -> str | None:
    if not short_text("request_id", value).isprintable():
        raise invalid("request_id cannot hold a control character")
    return value or None


def labels(given: Mapping[str, str]) -> dict[str, str]:
    in_range("the number of labels", len(given), _MOST_LABELS)
    return {short_text("a label", name): short_text("a label", given[name]) for name in given}


async def payload(what: str, text: str) -> tuple[Json, bytes]:
    data = text.encode() or b"{}"
    if len(data) > SMALL_BYTES:
        return await compute(read_payload, what, data), data
    return read_payload(what, data), data


async def input(struct: Struct, text: str) -> tuple[Json, bytes]:
    return await payload("the input", await compute(_as_json, struct) if struct.fields else text)


def _as_json(struct: Struct) -> str:
    remedy = "send it in `input_json` instead"
    return paced_encode(from_struct(struct, "input", remedy, limits.PAYLOAD_BYTES)).decode()


def moment(request: Message, field: str) -> datetime | None:
    """`None` if it is not set."""
    try:
        return getattr(request, field).ToDatetime(UTC) if request.HasField(field) else None
    except ValueError:
        raise Fault(Reason.REASON_VALUE_OUT_OF_RANGE, f"{field} is not a valid time") from None


class _PageRequest(Protocol):
    page_size: int
    page_token: str


class Paging:
    """One page of a list. Its token is the key of its last item.

    Ask the store for `count` items. That is one more than a page, to show whether another follows.
    """

    def __init__(
        self, request: _PageRequest, form: re.Pattern[str], usual: int = 50, most: int = 200
    ) -> None:
        self.token = request.page_token
        if self.token and not form.fullmatch(self.token):
            raise invalid("`page_token` is not one that this call gave")
        self.size = min(in_range("page_size", request.page_size, 2**31), most) or usual
        self.count = self.size + 1

    def cut(self, found: Sequence[T], key: Callable[[T], object]) -> tuple[Sequence[T], str]:
        page = found[: self.size]
        return page, str(key(page[-1])) if len(found) > self.size else ""

    def fill(self, response: Any, found: Iterable[tuple[str, Message]]) -> None:
        """For items that may be large: adds them, each with its key, while the page has room."""
        items, size, last = getattr(response, response.DESCRIPTOR.fields[0].name), 0, ""
        for key, item in found:
            if len(items) == self.size or size > _PAGE_BYTES:
                response.next_page_token = last
                return
            items.append(item)
            size, last = size + item.ByteSize(), key

    def id_range(self, request: Message) -> tuple[str, str]:
        """The first id and the one past the last, for a list that is newest first."""
        since, until = moment(request, "from_time"), moment(request, "to_time")
        past = ids.first_id_at(until) if until else ids.PAST_THE_LAST
        return ids.first_id_at(since) if since else ids.FIRST, min(past, self.token or past)
