"""An event, and what a flow's trigger makes of one."""

from typing import NamedTuple

from msgspec import Struct

from engine_service.core import limits
from engine_service.core.values import Json


class Event(Struct):
    name: str
    payload: Json
    # These two are empty if the sender gave none.
    type: str = ""
    id: str = ""


class SignalTarget(NamedTuple):
    """The signal that an event becomes, for the run with this key."""

    key: str
    name: str


class Match(NamedTuple):
    starts: bool
    signals: list[SignalTarget]


def text_at(payload: Json, *path: str) -> str:
    """The text at this path in a payload, if it will do as an event's type or id."""
    for key in path:
        payload = payload.get(key) if type(payload) is dict else None
    return as_label(payload)


def as_label(value: Json) -> str:
    is_fit = type(value) is str and len(value) <= limits.NAME_CHARACTERS and value.isprintable()
    return str(value) if is_fit else ""
