"""The `attribute` that list filters take, and the order and the equality of what it finds."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

from engine_service.core import limits
from engine_service.core.expressions.filters.registry import Absent
from engine_service.core.expressions.operators import text_key
from engine_service.core.expressions.paths import follow
from engine_service.core.expressions.scope import Items, Missing, failed
from engine_service.core.values import NUMBERS, Json, as_written


class Path(NamedTuple):
    keys: list[str | int]
    absent: Missing


def read_path(attribute: str | int) -> Path:
    text = str(attribute)
    keys = [attribute] if isinstance(attribute, int) else text.split(".", limits.STATE_DEPTH)
    return Path([_read_key(key) for key in keys], Missing(f"an item's {text}"))


def _read_key(key: str | int) -> str | int:
    """Digits are an index. That finds an object's key too, if it is spelt just so."""
    is_index = isinstance(key, str) and len(key) < 10 and key.isdecimal() and str(int(key)) == key
    return int(key) if is_index else key


Attribute = Annotated[Path, read_path]
# Without one, a filter takes the items themselves.
OptionalAttribute = Annotated[Path | None, read_path]


def look_up_each(items: Items, path: Path | None) -> Iterator[Json]:
    if path is None:
        return iter(items)
    keys, absent = path
    return (follow(item, keys, absent) for item in items)


def pluck(items: Items, path: Path | None) -> Items:
    """Every item's attribute. If one is missing, so is the filter's result."""
    if path is None:
        return items
    (keys, absent), found = path, []
    for item in items:
        if (each := follow(item, keys, absent)) is absent:
            raise Absent(absent)
        found.append(each)
    return Items(items.scope, found)


def sort_keys(values: Items, case_sensitive: bool) -> list[Json]:
    """One for each value, such that Python puts them in the order that `<` does."""
    keys: list[Json] = []
    kinds: set[type] = set()
    for block in values.blocks():
        kinds.update(map(type, block))
        if kinds == {str}:
            keys += [fold(text_key(values.scope, each), case_sensitive) for each in block]
        elif kinds.issubset(NUMBERS):
            keys += map(as_written, block) if float in kinds else block
        else:
            raise failed("the items must be all numbers or all text")
    return keys


def fold(key: Json, case_sensitive: bool) -> Json:
    return key if case_sensitive or type(key) is not str else key.lower()
