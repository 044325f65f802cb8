"""What an expression can see, and how much work it has done."""

from dataclasses import dataclass
from datetime import datetime

from engine_service.core import limits
from engine_service.core.faults import Fault
from engine_service.core.pacing import pace
from engine_service.core.values import CONTAINERS, Json, paced_encode
from ripresa.v1.reason_pb2 import Reason


@dataclass(frozen=True, slots=True)
class Missing:
    """Stands for a value that is not there. It spreads through operators and is false in tests."""

    path: str

    def __bool__(self) -> bool:
        return False


NO_ITEM = Missing("item")
NO_INDEX = Missing("index")


@dataclass(slots=True)
class Scope:
    input: Json
    vars: dict[str, Json]
    steps: dict[str, Json]
    run: dict[str, str]
    now: datetime
    item: Json = NO_ITEM
    index: Json = NO_INDEX
    work: int = 0

    def weigh(self, value: Json, cost: int = 1) -> int:
        """Charges for one pass over a value, and returns roughly its size as JSON."""
        kind = type(value)
        if kind is str:
            size = len(value)
        elif kind in CONTAINERS:
            size = len(paced_encode(value))
        else:
            size = value.bit_length() // 4 if kind is int else 1
        self.charge(size * cost)
        return size

    def charge(self, work: int) -> None:
        self.work += work
        if self.work > limits.VISIT_WORK:
            raise too_much_work()
        pace()


def too_much_work() -> Fault:
    return failed(f"one visit may work through {limits.VISIT_WORK // limits.MIB} MiB of data")


def check_room(size: int) -> None:
    """Refuses a value by its size, before it is built wherever that is known."""
    limits.check_size("a computed value", size, limits.STATE_BYTES)


def failed(message: str) -> Fault:
    return Fault(Reason.REASON_EXPRESSION_FAILED, message)


def invalid(message: str) -> Fault:
    return Fault(Reason.REASON_EXPRESSION_INVALID, message)
