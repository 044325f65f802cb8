"""Choosing items"""

from collections.abc import Callable
from typing import Annotated

from msgspec import UNSET

from engine_service.core.expressions.filters.attributes import Attribute, Path, look_up_each
from engine_service.core.expressions.filters.patterns import check_pattern
from engine_service.core.expressions.filters.registry import register
from engine_service.core.expressions.mistakes import check_operator
from engine_service.core.expressions.operators import (
    RELATIONS,
    TESTS,
    identity,
    index_of,
    no_such_test,
)
from engine_service.core.expressions.parts import ANYTHING, literal
from engine_service.core.expressions.scope import Items, Missing, Scope, failed
from engine_service.core.values import Json


def _read_test(name: str) -> str:
    if name and name not in TESTS and name not in RELATIONS:
        raise failed(no_such_test(name))
    return name


Test = Annotated[str, _read_test]


def check_test(given: dict[str, Json]) -> None:
    test, other = given.get("test", ""), given.get("other", UNSET)
    if type(test) is not str:
        return
    if (test in RELATIONS) != ("other" in given):
        wanted = "a value to compare with" if test in RELATIONS else "no value after it"
        raise failed(f"the test `{test}` takes {wanted}")
    if test == "matching":
        check_pattern({"pattern": other})
    if other is not UNSET:
        check_operator(RELATIONS[test], ANYTHING, literal(other))


def _passes(scope: Scope, test: str, other: Json) -> Callable[[Json], Json]:
    if test == "in" and type(other) is list:
        index = index_of(scope, other)
        return lambda found: identity(scope, found) in index
    if relation := RELATIONS.get(test):
        return lambda found: relation(scope, found, other)
    return TESTS.get(test, bool)


def _choose(items: Items, path: Path | None, test: str, other: Json, wanted: bool) -> list[Json]:
    passes, if_missing = _passes(items.scope, test, other), test == "undefined"
    return [
        item
        for item, found in zip(items, look_up_each(items, path), strict=True)
        if (if_missing if type(found) is Missing else passes(found)) is wanted
    ]


@register("selectattr", check=check_test)
def _selectattr(
    value: Items, attribute: Attribute, test: Test = "", other: Json = None
) -> list[Json]:
    """The items whose `attribute` is true, or passes a test: `selectattr('n', '>', 3)`."""
    return _choose(value, attribute, test, other, True)


@register("rejectattr", check=check_test)
def _rejectattr(
    value: Items, attribute: Attribute, test: Test = "", other: Json = None
) -> list[Json]:
    """The items that `selectattr` would leave out."""
    return _choose(value, attribute, test, other, False)


@register("select", check=check_test)
def _select(value: Items, test: Test = "", other: Json = None) -> list[Json]:
    """The items that are true, or pass a test: `select('in', input.ids)`."""
    return _choose(value, None, test, other, True)


@register("reject", check=check_test)
def _reject(value: Items, test: Test = "", other: Json = None) -> list[Json]:
    """The items that `select` would leave out."""
    return _choose(value, None, test, other, False)
