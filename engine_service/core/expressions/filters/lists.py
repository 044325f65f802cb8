"""Lists"""

from collections.abc import Callable, Iterator
from typing import Annotated

from msgspec import UNSET

from engine_service.core import limits
from engine_service.core.expressions import numbers
from engine_service.core.expressions.filters.attributes import (
    Attribute,
    OptionalAttribute,
    Path,
    fold,
    look_up_each,
    pluck,
    read_path,
    sort_keys,
)
from engine_service.core.expressions.filters.registry import FREE, Absent, register
from engine_service.core.expressions.numbers import Number
from engine_service.core.expressions.operators import ARITHMETIC, identity
from engine_service.core.expressions.scope import Items, Missing, Scope, check_room, failed
from engine_service.core.paced import paced_sort
from engine_service.core.values import NUMBERS, Json, as_text, as_written, describe

_MOST_SORT_ATTRIBUTES = 16


@register("length", "count", cost=FREE)
def _length(value: str | list[Json] | dict[str, Json]) -> int:
    """How many characters, items or keys."""
    return len(value)


@register("first", cost=FREE)
def _first(value: str | list[Json]) -> Json:
    """The first item. Missing if there is none."""
    return value[0] if value else Missing("the first of no items")


@register("last", cost=FREE)
def _last(value: str | list[Json]) -> Json:
    """The last item. Missing if there is none."""
    return value[-1] if value else Missing("the last of no items")


@register("reverse")
def _reverse(value: str | list[Json]) -> str | list[Json]:
    """Back to front."""
    return value[::-1]


@register("list", cost=FREE)
def _list(scope: Scope, value: str | list[Json] | dict[str, Json]) -> list[Json] | Iterator[str]:
    """A list as it is, the characters of a text, or the keys of an object."""
    if isinstance(value, list):
        return value
    return (each for each in Items(scope, value if isinstance(value, str) else list(value)))


@register("map")
def _map(value: Items, attribute: Attribute, default: Json = UNSET) -> Iterator[Json] | list[Json]:
    """Each item's `attribute`, or `default` where it has none. `map('lower')` and
    `map('round', 2)` apply a filter to each item instead."""
    if default is UNSET:
        return list(pluck(value, attribute))
    found = look_up_each(value, attribute)
    return (default if type(each) is Missing else each for each in found)


@register("join")
def _join(value: Items, separator: str = "", attribute: OptionalAttribute = None) -> str:
    """The items as one text."""
    check_room(len(value) * len(separator))
    return separator.join(map(as_text, pluck(value, attribute)))


@register("sum")
def _sum(value: Items, attribute: OptionalAttribute = None, start: Number = 0) -> Number:
    """The total of a list of numbers, added to `start`."""
    total: Number = numbers.total(pluck(value, attribute).blocks())
    return total if start == 0 else ARITHMETIC["+"](value.scope, start, total)


def _read_paths(attribute: str | int) -> list[Path]:
    if isinstance(attribute, int):
        return [read_path(attribute)]
    if attribute.count(",") >= _MOST_SORT_ATTRIBUTES:
        raise failed(f"it can sort by {_MOST_SORT_ATTRIBUTES} attributes at most")
    first, *others = attribute.split(",")
    return [read_path(each) for each in (first, *map(str.lstrip, others))]


@register("sort")
def _sort(
    value: Items,
    reverse: bool = False,
    attribute: Annotated[list[Path] | None, _read_paths] = None,
    case_sensitive: bool = True,
) -> list[Json]:
    """In order, as `<` has it. `attribute` may name several, as in `'city,name'`."""
    items = list(value)
    order: range | list[int] = range(len(items))
    # Equal items keep their order, so sorting by the first attribute last lets it decide.
    for path in reversed(attribute) if attribute else [None]:
        keys = sort_keys(pluck(value, path), case_sensitive)
        order = paced_sort(order, keys.__getitem__, reverse)
    return [items[at] for at in Items(value.scope, order)]


def _extreme(
    choose: Callable[..., int], value: Items, case_sensitive: bool, attribute: Path | None
) -> Json:
    keys = sort_keys(pluck(value, attribute), case_sensitive)
    return list(value)[choose(Items(value.scope, range(len(keys))), key=keys.__getitem__)]


@register("min")
def _min(value: Items, case_sensitive: bool = True, attribute: OptionalAttribute = None) -> Json:
    """The least item, or the one with the least `attribute`. Missing for an empty list."""
    if not value:
        return Missing("the least of no items")
    return _extreme(min, value, case_sensitive, attribute)


@register("max")
def _max(value: Items, case_sensitive: bool = True, attribute: OptionalAttribute = None) -> Json:
    """The greatest item, or the one with the greatest `attribute`. Missing for an empty list."""
    if not value:
        return Missing("the greatest of no items")
    return _extreme(max, value, case_sensitive, attribute)


@register("unique")
def _unique(
    value: Items, case_sensitive: bool = True, attribute: OptionalAttribute = None
) -> list[Json]:
    """Without repeats, of the item or of its `attribute`. The first of each is kept."""
    firsts: dict[str | bytes, Json] = {}
    for item, found in zip(value, pluck(value, attribute), strict=True):
        firsts.setdefault(fold(identity(value.scope, found), case_sensitive), item)
    return list(firsts.values())


@register("groupby")
def _groupby(
    value: Items, attribute: Attribute, default: Json = UNSET, case_sensitive: bool = True
) -> Iterator[Json]:
    """A list of `{grouper, list}`, one for each value of `attribute`, in order: `null`, booleans,
    numbers, text. An item that lacks it counts as having `default`."""
    groups: dict[str | bytes, dict[str, Json]] = {}
    ranks = {}
    for item, found in zip(value, look_up_each(value, attribute), strict=True):
        if type(found) is Missing:
            if default is UNSET:
                raise Absent(found)
            found = default
            value.scope.weigh(found)
        key = fold(identity(value.scope, found), case_sensitive)
        if key not in groups:
            groups[key], ranks[key] = {"grouper": found, "list": []}, _rank(found, key)
        groups[key]["list"].append(item)
    return (groups[key] for key in paced_sort(groups, ranks.__getitem__))


def _rank(grouper: Json, key: str | bytes) -> tuple[int, Json]:
    if grouper is None or type(grouper) is bool:
        return (0, 0) if grouper is None else (1, grouper)
    if type(grouper) in NUMBERS:
        return 2, as_written(grouper)
    if type(grouper) is str:
        return 3, key
    raise failed(f"it cannot group by {describe(grouper)}; use `tojson` to make text of that")


def _read_count(count: int) -> int:
    if not 1 <= count <= limits.STATE_BYTES:
        raise failed(f"the number must be from 1 to {limits.STATE_BYTES:,}")
    return count


@register("batch")
def _batch(
    value: Items, linecount: Annotated[int, _read_count], fill_with: Json = None
) -> Iterator[list[Json]]:
    """Cut into lists of `linecount` items. The last is shorter, or is filled with `fill_with`."""
    items = list(value)
    if fill_with is not None and (lacking := -len(items) % linecount):
        check_room(lacking * (value.scope.weigh(fill_with) + 1))
        items += [fill_with] * lacking
    return (items[start : start + linecount] for start in range(0, len(items), linecount))


@register("flatten")
def _flatten(value: Items, levels: Annotated[int, _read_count] = 1) -> list[Json]:
    """With each list in it replaced by that list's items, `levels` deep."""
    flat: list[Json] = []

    def add(items: Items, levels: int) -> None:
        for item in items:
            if levels and type(item) is list:
                add(Items(value.scope, item), levels - 1)
            else:
                flat.append(item)

    add(value, levels)
    return flat
