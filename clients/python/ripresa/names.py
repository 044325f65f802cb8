"""Enum values as flows spell them: `waiting` for `RUN_STATE_WAITING`."""

from functools import cache
from typing import Any

from google.protobuf.message import Message


@cache
def short_names(enum: Any) -> tuple[str, dict[str, int]]:
    """An enum descriptor's prefix, and its numbers by short name."""
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    values = (each for each in enum.values if each.number)
    return prefix, {each.name.removeprefix(prefix).lower(): each.number for each in values}


def word(message: Message, field: str) -> str:
    """An enum field by its short name."""
    return _words(message.DESCRIPTOR.fields_by_name[field].enum_type).get(
        getattr(message, field), "unspecified"
    )


def place_of(finding: Any) -> str:
    """The node and the field that a finding is about."""
    node = f"node {finding.node_id}" if finding.node_id else ""
    return ", ".join(filter(None, [node, finding.field]))


def is_within(field: str, around: str) -> bool:
    """Whether a finding's field, such as `http.body.lines[2]`, is that other or a part of it."""
    return f"{field}.".startswith((f"{around}.", f"{around}["))


def long_name(enum: Any, name: str) -> str:
    prefix, numbers = short_names(enum)
    if (short := name.lower().removeprefix(prefix.lower())) not in numbers:
        raise ValueError(f"{name!r} is not one of: {', '.join(numbers)}")
    return prefix + short.upper()


@cache
def _words(enum: Any) -> dict[int, str]:
    return {number: name for name, number in short_names(enum)[1].items()}
