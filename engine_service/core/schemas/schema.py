"""Checks values against a schema: at once where that is sure to be quick, else in a subprocess."""

import threading

from cachetools import LRUCache, cached

from engine_service.core.faults import Fault
from engine_service.core.limits import MIB
from engine_service.core.pacing import in_subprocess, pace
from engine_service.core.schemas import library
from engine_service.core.schemas.cost import Estimate
from engine_service.core.schemas.parts import unusable
from engine_service.core.values import Json, encode, paced_encode
from ripresa.v1.reason_pb2 import Reason

# Work is a schema's cost times a value's bytes. A unit takes up to about 7 ns.
_MOST_WORK = 200_000_000
_MOST_WORK_IN_LINE = 1_500_000
# Saying why a value does not fit copies it, and may do so for each of several alternatives.
_MOST_WORK_TO_EXPLAIN = 8_000_000
_SLOWNESS_OF_EXPLAINING = 60
# The library computes with fractions where a number is too large or too small for 64 bits.
_SLOWNESS_OF_LONG_NUMBERS = 200
_NUMBER_SHAPES = bytes.maketrans(b"123456789]}", b"000000000,,")

_MOST_MEMORY_IN_LINE = 4 * MIB
# For all validators together. A graph keeps only its schemas' text.
_CACHED_MEMORY = 24 * MIB


class Schema:
    def __init__(self, schema: dict[str, Json]) -> None:
        self.text = encode(schema)
        estimate = Estimate(schema, self.text)
        self._cost, self._memory = estimate.cost, estimate.memory
        self._slowness, self._has_alternatives = estimate.slowness, estimate.has_alternatives
        self._is_light = estimate.is_reliable and estimate.memory <= _MOST_MEMORY_IN_LINE
        if self._is_light and _has_long_numbers(self.text):
            self._slowness = _SLOWNESS_OF_LONG_NUMBERS

    def verify(self) -> None:
        """Raises unless it is a schema that can be built. One that was stored has passed this."""
        if self._validator() is None:
            try:
                problem = in_subprocess(library.build_problem, self.text)
            except (TimeoutError, MemoryError) as error:
                problem = "", f"it takes too much {_lacking(error)} to build"
            if problem:
                raise unusable(*problem)

    def check(self, what: str, value: Json, reason: Reason.ValueType) -> None:
        text = paced_encode(value)
        if (work := len(text) * self._cost) > _MOST_WORK:
            most = _MOST_WORK // self._cost
            message = f"{what} takes {len(text):,} bytes; so costly a schema can check {most:,}"
            raise Fault(Reason.REASON_PAYLOAD_TOO_LARGE, message)
        if self._is_quick(text, work) and (validator := self._validator()):
            if validator.is_valid(value):
                return
            pace()
            copied = work if self._has_alternatives else len(text)
            if copied * _SLOWNESS_OF_EXPLAINING <= _MOST_WORK_IN_LINE:
                raise Fault(reason, what + library.explain(validator, value))
        explains = not self._has_alternatives or work <= _MOST_WORK_TO_EXPLAIN
        try:
            problem = in_subprocess(library.value_problem, self.text, text, explains)
        except (TimeoutError, MemoryError) as error:
            message = f"checking {what} against its schema takes too much {_lacking(error)}"
            raise Fault(Reason.REASON_PAYLOAD_TOO_LARGE, message) from None
        if problem:
            raise Fault(reason, what + problem)

    def _is_quick(self, text: bytes, work: int) -> bool:
        if work * _SLOWNESS_OF_LONG_NUMBERS <= _MOST_WORK_IN_LINE:
            return True
        return work * self._slowness <= _MOST_WORK_IN_LINE and not _has_long_numbers(text)

    def _validator(self) -> library.Validator | None:
        return _plain_validator(self.text, self._memory)[0] if self._is_light else None


@cached(LRUCache(_CACHED_MEMORY, lambda kept: kept[1]), lambda text, _: text, threading.Lock())
def _plain_validator(text: bytes, memory: int) -> tuple[library.Validator | None, int]:
    validator = library.plain_validator(text)
    pace()
    return validator, memory


def _has_long_numbers(text: bytes) -> bool:
    """Looks for 19 digits, or an exponent. Text that only looks like one is taken for one."""
    shapes = text.replace(b"e+", b"e").replace(b"e-", b"e").translate(_NUMBER_SHAPES) + b","
    return any(each in shapes for each in (b"0" * 19, b"0e00,", b"0e000,", b"0e0000,"))


def _lacking(error: Exception) -> str:
    return "time" if isinstance(error, TimeoutError) else "memory"
