"""What an expression can see, and how much work it has done.

Work is counted in bytes of data gone through. Work of another kind is charged as the bytes that
would take about as long. Every charge lets the engine give others a turn.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from msgspec import Struct

from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.pacing import pace
from engine_service.core.values import CONTAINERS, Json, paced_encode
from ripresa.v1.reason_pb2 import Reason

ITEM_WORK = 4
_BLOCK_ITEMS = 512


@dataclass(frozen=True, slots=True)
class Missing:
    """Stands for a value that is not there. It spreads through operators and is false in tests."""

    path: str

    def __bool__(self) -> bool:
        return False


NO_ITEM = Missing("item")
NO_INDEX = Missing("index")
NO_EVENT = Missing("event")
# What `x if test` gives when the test is false. A list, an object or a text goes on without it.
LEFT_OUT = Missing("the `else` of an `if`")


@dataclass(slots=True)
class Frame:
    """An `each` or a `where` that is under way."""

    item: Json = None
    # The values of the parts that are the same for all its items, by the function that gave each.
    constants: dict[object, Json] = field(default_factory=dict)
    # For each list among those, by its `id`: a set of its items, once `in` has looked there.
    indexes: dict[int, set[str | bytes] | None] = field(default_factory=dict)


class Scope(Struct):
    input: Json
    vars: dict[str, Json]
    steps: dict[str, Json]
    run: dict[str, Json]
    now: datetime
    item: Json = NO_ITEM
    index: Json = NO_INDEX
    work: int = 0
    # From the outermost in.
    frames: tuple[Frame, ...] = ()
    # Only in a trigger, and only for an event.
    event: Json = NO_EVENT

    def weigh(self, value: Json, cost: int = 1) -> int:
        """Charges for one pass over a value, and returns its size."""
        size = len(value) if type(value) is str else size_of(value)
        self.charge(size * cost)
        return size

    def charge(self, work: int) -> None:
        self.work += work
        if self.work > limits.VISIT_WORK:
            raise TooMuchWork
        pace()


def size_of(value: Json) -> int:
    """Roughly, as JSON."""
    kind = type(value)
    if kind is str:
        return len(value)
    if kind in CONTAINERS:
        return len(paced_encode(value))
    return value.bit_length() // 4 if kind is int else 1


class Items:
    """A list as a filter gets it: there is no way to its items that is not charged for."""

    __slots__ = ("_items", "scope")

    def __init__(self, scope: Scope, items: Sequence[Json]) -> None:
        self.scope = scope
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Json]:
        return chain.from_iterable(self.blocks())

    def blocks(self) -> Iterable[Sequence[Json]]:
        """A few hundred items at a time, for native code to go through."""
        if len(self._items) > _BLOCK_ITEMS:
            return self._cut_into_blocks()
        self.scope.charge(ITEM_WORK * len(self._items))
        return (self._items,)

    def _cut_into_blocks(self) -> Iterator[Sequence[Json]]:
        for start in range(0, len(self._items), _BLOCK_ITEMS):
            block = self._items[start : start + _BLOCK_ITEMS]
            self.scope.charge(ITEM_WORK * len(block))
            yield block


class TooMuchWork(Fault):
    def __init__(self) -> None:
        message = f"one visit may work through {limits.VISIT_WORK // limits.MIB} MiB of data"
        super().__init__(Reason.REASON_EXPRESSION_FAILED, message)


def check_room(size: int) -> None:
    """Refuses a value by its size, before it is built wherever that is known."""
    if size > limits.STATE_BYTES:
        limits.check_size("a computed value", size, limits.STATE_BYTES)


def failed(message: str) -> Fault:
    return Fault(Reason.REASON_EXPRESSION_FAILED, message)


def invalid(message: str) -> Fault:
    return Fault(Reason.REASON_EXPRESSION_INVALID, message)
