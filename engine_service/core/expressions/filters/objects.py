"""Objects"""

from engine_service.core.expressions.filters.attributes import Attribute, pluck
from engine_service.core.expressions.filters.registry import register
from engine_service.core.expressions.scope import Items, Scope, failed
from engine_service.core.faults import quote
from engine_service.core.values import Json, as_key


@register("keys")
def _keys(value: dict[str, Json]) -> list[str]:
    """An object's keys."""
    return list(value)


@register("values")
def _values(value: dict[str, Json]) -> list[Json]:
    """An object's values."""
    return list(value.values())


@register("items")
def _items(scope: Scope, value: dict[str, Json]) -> list[list[Json]]:
    """An object's keys and values, as a list of `[key, value]`."""
    return [[key, value[key]] for key in Items(scope, list(value))]


@register("from_items")
def _from_items(value: Items) -> dict[str, Json]:
    """The object that a list of `[key, value]` spells. Of two with one key, the later counts."""
    built = {}
    for pair in value:
        if type(pair) is not list or len(pair) != 2:
            raise failed("each item must be a list of a key and a value")
        built[as_key(pair[0])] = pair[1]
    return built


@register("keyby")
def _keyby(value: Items, attribute: Attribute) -> dict[str, Json]:
    """An object that holds each item under its `attribute`, to look items up in. Two items with
    one key fail."""
    built = {}
    for item, found in zip(value, pluck(value, attribute), strict=True):
        if (key := as_key(found)) in built:
            raise failed(f"two items have the key {quote(key)}; use `unique` first, or `groupby`")
        built[key] = item
    return built


@register("merge")
def _merge(
    scope: Scope, value: dict[str, Json], other: dict[str, Json], recursive: bool = False
) -> dict[str, Json]:
    """With the keys of `other` added, or put in place of its own. With `recursive`, objects under
    the same key are merged too."""
    merged = dict(value)
    for key in Items(scope, list(other)):
        are_objects = recursive and type(value.get(key)) is type(other[key]) is dict
        merged[key] = _merge(scope, value[key], other[key], True) if are_objects else other[key]
    return merged
