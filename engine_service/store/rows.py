"""Rows, whose columns are read by name."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Protocol, TypeVar

import msgspec

Struct = TypeVar("Struct", bound=msgspec.Struct)


class Row(Protocol):
    """Has an attribute for each column. The type checker refuses to index or unpack it."""

    def __getattr__(self, column: str) -> Any: ...


def reader(kind: type[Struct], *, stop_at: str = "", **columns: str) -> Callable[[Row], Struct]:
    """Gives a function that makes a `kind` from a row, each field from the column of its name.

    `columns` names the column of a field where the two differ. The field `stop_at`, and those
    after it, are not read and keep their defaults.
    """
    fields = kind.__struct_fields__
    if stop_at:
        fields = fields[: fields.index(stop_at)]
    values = attrgetter(*(columns.get(field, field) for field in fields))
    return lambda row: kind(*values(row))
