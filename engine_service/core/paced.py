"""Long jobs that Python would do in one call, cut up so that they can `pace` in between."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from engine_service.core.pacing import pace

T = TypeVar("T")

# So many items take a few milliseconds to sort.
_SORTED_AT_ONCE = 8_192


def paced(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        pace()
        yield item


def paced_sort(
    items: Iterable[T], key: Callable[[T], Any] | None = None, reverse: bool = False
) -> list[T]:
    """Gives what `sorted` gives. `key` must be quick."""
    rest = iter(items)
    runs: list[list[Any]] = []
    while run := list(islice(rest, _SORTED_AT_ONCE)):
        run.sort(key=key, reverse=reverse)
        runs.append(run)
        pace()
    if len(runs) <= 1:
        return runs[0] if runs else []
    return list(paced(heapq.merge(*runs, key=key, reverse=reverse)))
