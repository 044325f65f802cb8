"""Shows a protobuf message as an object with plain Python values."""

from collections.abc import Callable
from datetime import UTC
from typing import Any, Generic, TypeVar

import msgspec
from google.protobuf.message import Message

from ripresa.names import word

T = TypeVar("T")


class View:
    __slots__ = ("proto",)

    def __init__(self, message: Message) -> None:
        self.proto: Any = message

    def __eq__(self, other: object) -> bool:
        return isinstance(other, View) and self.proto == other.proto

    def __repr__(self) -> str:
        names = (name for name, field in vars(type(self)).items() if isinstance(field, Field))
        shown = (f"{name}={value!r}" for name in names if (value := getattr(self, name)))
        return f"{type(self).__name__}({', '.join(shown)})"


class Field(Generic[T]):
    """An attribute of a view, which `read` makes from the message and the attribute's name.

    It is converted on each use, so that a caller pays only for the fields that it reads.
    """

    def __init__(self, read: Callable[[Any, str], Any] = getattr) -> None:
        self._read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, view: View | None, owner: type) -> T:
        return self._read(view.proto, self._name) if view else self  # type: ignore[return-value]


def from_json(message: Any, name: str) -> Any:
    text = getattr(message, f"{name}_json")
    return msgspec.json.decode(text) if text else None


def word_if_set(message: Any, name: str) -> str | None:
    return word(message, name) if getattr(message, name) else None


def if_set(convert: Callable[[Any], Any]) -> Callable[[Any, str], Any]:
    return lambda message, name: convert(getattr(message, name)) if message.HasField(name) else None


def each(convert: Callable[[Any], Any]) -> Callable[[Any, str], Any]:
    return lambda message, name: [convert(item) for item in getattr(message, name)]


utc_time = if_set(lambda time: time.ToDatetime(UTC))
