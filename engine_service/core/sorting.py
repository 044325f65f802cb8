"""Sorting that can be suspended halfway."""

import heapq
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

from engine_service.core.pacing import pace

T = TypeVar("T")

_RUN = 4_000


def paced_sorted(items: Iterable[T], key: Callable[[T], Any] | None = None) -> list[T]:
    """Gives what `sorted` gives, by sorting a few thousand at a time and merging those."""
    unsorted: Any = iter(items)
    runs = [sorted(islice(unsorted, _RUN), key=key)]
    while len(runs[-1]) == _RUN:
        pace()
        runs.append(sorted(islice(unsorted, _RUN), key=key))
    if len(runs) == 1:
        return runs[0]
    merged, result = heapq.merge(*runs, key=key), []
    while some := list(islice(merged, _RUN // 2)):
        pace()
        result += some
    return result
